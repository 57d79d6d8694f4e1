import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startFleet, until } from "../support/fleet.ts";
import { dataOfType, deployTurn, eventsUntil, linesOf } from "../support/turns.ts";

const CLI = join(import.meta.dirname, "../../dist/libs/cli/main.js");
const OTHER_KEY = "k".repeat(40);

let world;
beforeAll(async () => {
  world = await startFleet({ counts: { monitor: 0 }, env: { DORMOUSE_API_KEYS: `other:${OTHER_KEY}` } });
});
afterAll(() => world?.stop());

/** Every value that a test has used, for the last one to search for. */
const values = [];
const newValue = () => values[values.push(`sk-${randomBytes(12).toString("hex")}`) - 1];
async function set(name) {
  const value = newValue();
  await world.client.setSecret(name, value);
  return value;
}
const MASKED = "*".repeat(27);
const bearer = (name) => (host) => ({ secrets: { [name]: { host, header: "Authorization", format: "Bearer {}" } } });

const dormouse = (input, ...args) =>
  spawnSync(process.execPath, [CLI, ...args, "--data", join(world.folder, "data")], { input, encoding: "utf8" });

async function finishByReplay(session, task) {
  await until(async () => (await world.client.task(task.task_id)).status === "waiting");
  await session.hibernate();
  await session.signal("go");
  return world.client.task(task.task_id, { wait: "30s" });
}

test("the command sets from standard input, lists names and deletes; tenants are apart", async () => {
  const run = (input, ...args) => dormouse(input, "secret", ...args);
  expect(run(`${newValue()}\n`, "set", "FROM_CLI").stdout).toBe("Set FROM_CLI\n");
  expect(run("", "set", "FROM_CLI", "an-argument").status).toBe(1);
  expect(run("", "list").stdout).toBe("FROM_CLI\n");
  const asOther = await world.request("GET", "/v1/secrets", undefined, { authorization: `Bearer ${OTHER_KEY}` });
  expect(asOther.body.items).toEqual([]);
  expect(run("", "delete", "FROM_CLI").status).toBe(0);
  expect(await world.client.secrets()).toEqual([]);
  await expect(world.client.setSecret("SHORT", "abc")).rejects.toThrow("8 to 16384 bytes");
  await expect(world.client.setSecret("no good", newValue())).rejects.toThrow("expected a letter");
});

test("the commands signal and cancel reach a waiting turn", async (context) => {
  const { name, session } = await deployTurn(world, context, async (ctx) => (await ctx.waitFor("go")).data);
  const [first, second] = [await session.send(null), await session.send(null)];
  expect(dormouse("", "cancel", second.task_id)).toMatchObject({ status: 0, stdout: "cancelled\n" });
  expect(dormouse("", "signal", name, "main", "go", "[1]", "--json-input").status).toBe(0);
  expect((await world.client.task(first.task_id, { wait: "30s" })).output).toEqual([1]);
  expect(dormouse("", "cancel", first.task_id)).toMatchObject({ status: 1, stdout: "completed\n" });
});

test.concurrent("a header replaces the placeholder, follows each change, and is missed clearly", async (context) => {
  const call = (_ctx, { post }) => post("/pay", 1, { authorization: "Bearer placeholder" });
  const { session, api } = await deployTurn(world, context, call, bearer("PAY"));
  await expect(session.run(null)).rejects.toThrow("the secret PAY is not set: run `dormouse secret set PAY`");
  const expected = [];
  for (let round = 0; round < 2; round++) {
    expected.push(`Bearer ${await set("PAY")}`);
    await session.run(null);
  }
  await world.client.deleteSecret("PAY");
  await expect(session.run(null)).rejects.toThrow("is not set");
  expect(api.arrivals.map(({ headers }) => headers.authorization)).toEqual(expected);
});

test.concurrent("a running turn gets a new value", async (context) => {
  await set("LONG");
  const poll = async (_ctx, { get, sleep }) => {
    for (;;) await get("/poll").then(() => sleep(100));
  };
  const { session, api } = await deployTurn(world, context, poll, bearer("LONG"));
  const task = await session.send(null);
  await api.arrival("/poll");
  const value = await set("LONG");
  await until(() => api.arrivals.at(-1).headers.authorization === `Bearer ${value}`);
  expect((await world.client.cancel(task.task_id)).status).toBe("cancelled");
});

test.concurrent("a secret does not follow a redirect to another host", async (context) => {
  const value = await set("MOVED");
  const { api: elsewhere } = await deployTurn(world, context, () => {});
  const settings = (host) => ({ ...bearer("MOVED")(host), egress: [host, elsewhere.host] });
  const { session, api } = await deployTurn(world, context, (_ctx, { get }) => get("/held"), settings);
  const output = session.run(null);
  const { response, headers } = await api.arrival("/held");
  response.writeHead(307, { location: `${elsewhere.url}/there?key=${value}` }).end();
  await output;
  expect(headers.authorization).toBe(`Bearer ${value}`);
  expect(elsewhere.arrivals).toHaveLength(1);
  expect(JSON.stringify([elsewhere.arrivals[0].path, elsewhere.arrivals[0].headers])).not.toContain(value);
});

test.concurrent("an echo is masked, also across parts, and a replay reads the same", async (context) => {
  const value = await set("ECHO");
  const { session, api } = await deployTurn(
    world,
    context,
    async (ctx, { url, post }) => {
      const response = await fetch(`${url}/held`);
      let text = `${response.headers.get("x-echo")} `;
      for await (const chunk of response.body) {
        text += Buffer.from(chunk);
        await post("/read", text);
      }
      await ctx.waitFor("go");
      return text;
    },
    bearer("ECHO"),
  );
  const task = await session.send(null);
  const { response } = await api.arrival("/held");
  response.writeHead(401, { "x-echo": value }).write(`bad key ${value.slice(0, 10)}`);
  expect((await api.arrival("/read")).body).toBe(`"${MASKED} bad key "`);
  response.end(`${value.slice(10)}, sk-`);
  expect((await finishByReplay(session, task)).output).toBe(`${MASKED} bad key ${MASKED}, sk-`);
});

test.concurrent("a granted secret reaches the world from a step, and nothing that is stored", async (context) => {
  const value = await set("GRANTED");
  const { name, session, api } = await deployTurn(
    world,
    context,
    async (ctx, { post }) => {
      const result = await ctx.step("use", async ({ secrets }) => {
        console.log("logged", secrets.GRANTED);
        ctx.emit("note", { key: secrets.GRANTED });
        return [await post(`/token?key=${secrets.GRANTED}`, secrets.GRANTED), Buffer.from(secrets.GRANTED)];
      });
      const fail = ({ secrets }) => Promise.reject(new Error(`bad ${secrets.GRANTED}`));
      const seen = [String(result), await ctx.step("fail", fail).catch(({ message }) => message)];
      await post("/first-run", seen);
      await ctx.waitFor("go");
      return seen;
    },
    { secrets: { GRANTED: "steps" } },
  );
  const { output } = await finishByReplay(session, await session.send(null));
  expect(output).toEqual([`/token?key=${MASKED} 1,${MASKED}`, `bad ${MASKED}`]);
  expect(api.arrivals.map(({ path, body }) => [path, JSON.parse(body)])).toEqual([
    [`/token?key=${value}`, value],
    ["/first-run", output],
  ]);
  expect(dataOfType(await eventsUntil(session, "task.completed"), "note")).toEqual([{ key: MASKED }]);
  expect(linesOf(world, name).map(({ message }) => message)).toEqual([`logged ${MASKED}`]);
});

test.concurrent("a secret that is carried out of its step is kept out of the output, error and state", async (context) => {
  await set("CARRIED");
  const { session } = await deployTurn(
    world,
    context,
    async (ctx, { input }) => {
      let carried;
      await ctx.step("leak", ({ secrets }) => {
        carried = secrets[input === "injected" ? "HIDDEN" : "CARRIED"];
      });
      if (input === "throw") throw new Error(carried);
      ctx.state.last = input === "store" ? carried : input;
      return carried;
    },
    (host) => ({ secrets: { CARRIED: "steps", ...bearer("HIDDEN")(host).secrets } }),
  );
  expect(await session.run("return")).toBe(MASKED);
  expect((await session.sendAndWait("throw")).error.message).toBe(MASKED);
  await expect(session.run("store")).rejects.toThrow("the state holds a secret");
  await expect(session.run("injected")).rejects.toThrow("not granted to steps");
  expect((await session.get()).state).toEqual({ last: "return" });
});

test("no value is in the data folder or in any log", async () => {
  const entries = await readdir(join(world.folder, "data"), { recursive: true, withFileTypes: true });
  const files = entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
  const contents = await Promise.all(files.map((file) => readFile(file, "latin1").catch(() => "")));
  const everything = contents.join() + JSON.stringify(world.logs);
  // The journal can be searched: this is from a request's URL.
  expect(everything.includes(`/token?key=${MASKED}`)).toBe(true);
  expect(values.filter((value) => everything.includes(value.slice(3)))).toEqual([]);
});
