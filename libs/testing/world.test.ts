import { expect, it } from "vitest";
import { agentFile, worldOf } from "./test-agents.ts";

const now = "2030-01-01T00:00:00Z";

it("passes time through sleeps, time-outs, plain timers and schedules, each at its moment", async (test) => {
  const onTask = async (ctx, input) => {
    ctx.state.times ??= [];
    const note = (what) => ctx.state.times.push(`${what} ${new Date().toISOString().slice(8, 19)}`);
    if (input === "later") return note("schedule");
    await new Promise((resolve) => setTimeout(resolve, 5000));
    note("timer");
    await ctx.sleep("3d");
    note("sleep");
    await ctx.waitFor("never", { timeout: "1h" }).catch((error) => note(error.name));
    ctx.schedule("again", "1d", "later");
  };
  const world = await worldOf(test, onTask, { now });
  const session = world.session();
  const task = await session.send(null);
  expect(task.status).toBe("running");
  await world.clock.advance("3d");
  expect((await session.task(task)).status).toBe("waiting");
  expect(await session.events("session.hibernated")).toHaveLength(1);
  await world.clock.advance("7d");
  expect(await session.state()).toEqual({
    times: ["timer 01T00:00:05", "sleep 04T00:00:05", "TimeoutError 04T01:00:05", "schedule 05T01:00:05"],
  });
  expect(world.clock.now()).toEqual(new Date("2030-01-11T00:00:00Z"));
});

it("runs a declared cron", async (test) => {
  const settings = { cron: { daily: { cron: "0 9 * * *" } } };
  const world = await worldOf(test, (ctx) => ctx.emit("ran", new Date().getUTCDate()), { now, settings });
  await world.clock.advance("3d");
  expect((await world.session("cron-daily").events("ran")).map(({ data }) => data)).toEqual([1, 2, 3]);
});

it("signals, cancels and refuses as a fleet does, and says what a stuck task waits for", async (test) => {
  const world = await worldOf(test, (ctx) => ctx.waitFor("approval"), { settings: { busy: "reject" } });
  const session = world.session();
  const task = await session.send(null);
  await expect(session.send(null)).rejects.toMatchObject({ code: "session_busy" });
  await expect(session.result(task)).rejects.toThrow('waiting for the signal "approval"');
  await session.signal("approval", true, { sender: "ops" });
  expect((await session.result(task)).output).toEqual({ data: true, sender: "ops" });
  expect((await session.cancel(await session.send(null))).status).toBe("cancelled");
});

it("gives requests only to the handlers, under the agent's egress rules and with its secrets", async (test) => {
  const onTask = async (ctx, url) => {
    if (!url) return ctx.step("read", ({ secrets }) => secrets.GRANTED.length);
    const response = await fetch(url);
    ctx.log.info(url);
    return `${response.status} ${await response.text()}`;
  };
  const world = await worldOf(test, onTask, {
    fetch: (request) => new Response(request.headers.get("x-key")),
    secrets: { KEY: "for-the-api", GRANTED: "for-a-step" },
    settings: { secrets: { KEY: { host: "api.example", header: "x-key" }, GRANTED: "steps" } },
  });
  const session = world.session();
  expect(await session.run("https://api.example/")).toBe("200 for-the-api");
  expect(await session.logs()).toEqual(["https://api.example/"]);
  expect(await session.run(null)).toBe(10);
  expect(await session.run("https://other.example/")).toMatch(/^403 .*egress_refused/);
  await expect(session.run("http://models.dormouse.internal/v1/models")).rejects.toThrow("a `model` handler");
});

it("waits for work in real time, and lets a handler be slow in virtual time", async (test) => {
  const onTask = async (_ctx, path) => {
    await require("node:util").promisify(require("node:crypto").pbkdf2)("", "", 50_000, 8, "sha256");
    const request = fetch(`https://api.example/${path}`, { signal: AbortSignal.timeout(60_000) });
    return request.then(({ status }) => status).catch(({ name }) => name);
  };
  const world = await worldOf(test, onTask, {
    async fetch({ url }) {
      await (url.endsWith("real") ? new Promise((resolve) => setTimeout(resolve, 30)) : world.clock.sleep("2m"));
      return new Response();
    },
  });
  const outputs = await Promise.all(["real", "virtual"].map((path) => world.session(path).run(path)));
  expect(outputs).toEqual([200, "TimeoutError"]);
});

it("goes on while the test holds an answer back, and aborts the request on cancel", async (test) => {
  const requests = [];
  const hold = (request) => new Promise(() => requests.push(request));
  const session = (await worldOf(test, () => fetch("https://api.example/"), { fetch: hold })).session();
  await session.cancel(await session.send(null));
  expect(requests.map(({ signal }) => signal.aborted)).toEqual([true]);
});

it("ends a turn at its time limit", async (test) => {
  const world = await worldOf(test, () => new Promise(() => {}));
  await expect(world.session().run(null)).rejects.toThrow("limits.turnTime");
});

it("lets agents call the others", async (test) => {
  const double = async (ctx, number) => {
    await ctx.sleep("1d");
    return 2 * number;
  };
  const world = await worldOf(test, (ctx, agent) => ctx.call(agent, 21), {
    others: [await agentFile(test, { name: "doubler", onTask: double })],
    settings: { calls: ["doubler", "absent"] },
  });
  expect(await world.session().run("doubler")).toBe(42);
  await expect(world.session().run("absent")).rejects.toThrow('no agent named "absent"');
});

it("refuses an agent that a deploy would, and fails at once when the agent's process dies", async (test) => {
  await expect(worldOf(test, () => 1, { settings: { egress: ["a b"] } })).rejects.toThrow("egress entry");
  const world = await worldOf(test, () => process.kill(process.pid, "SIGKILL"));
  await expect(world.session().run(null)).rejects.toThrow(/process ended|EPIPE|ECONNRESET/);
});
