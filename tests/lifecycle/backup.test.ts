import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { Redis } from "ioredis";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { Client } from "../../libs/client/index.ts";
import { encode } from "../../libs/protocol/codec.ts";
import { STREAMS } from "../../libs/protocol/subjects.ts";
import { dormouse, eventsTo, exportOf, fileOf, job, membersOf, recordsIn, runnerSource } from "../support/backups.ts";
import { startFleet, until } from "../support/fleet.ts";
import { deployTurn } from "../support/turns.ts";

const OTHER_KEY = "another-tenants-key-0123456789";
let old;
let next;
let other;

beforeAll(async () => {
  [old, next] = await Promise.all([
    startFleet(),
    startFleet({
      apiKey: "the-first-tenants-key-0123456789",
      env: { DORMOUSE_PARTITIONS: "3", DORMOUSE_API_KEYS: `other:${OTHER_KEY}`, DORMOUSE_LIMITS_SCHEDULES: "2" },
    }),
  ]);
  other = new Client({ url: next.fleet.url, apiKey: OTHER_KEY });
});
afterAll(() => Promise.all([old?.stop(), next?.stop()]));

const at = (world, agent, id = "main") => world.client.agent(agent).session(id);
const count = job((ctx) => {
  ctx.state.count = (ctx.state.count ?? 0) + 1;
  return ctx.state.count;
});
const asleep = (session) => until(async () => (await session.get()).status !== "awake");
const ended = async (world, task) => world.client.task(task.task_id, { wait: "30s" });
const idsOf = async (client, agent) =>
  (await client.agent(agent).sessions({ limit: 1000 })).items.map((it) => it.session_id);

async function published(world, stream, subject) {
  const { host, username: user, password: pass } = new URL(world.fleet.nats.url);
  const connection = await connect({ servers: host, user, pass });
  const { state } = await (await jetstreamManager(connection)).streams.info(stream, { subjects_filter: subject });
  await connection.close();
  return Object.values(state.subjects ?? {}).reduce((sum, messages) => sum + messages, 0);
}

test("a session moves whole to a fleet with other partitions, through the commands", async () => {
  const settings = { codeSandbox: {}, secrets: { TOKEN: "steps" } };
  await old.client.setSecret("TOKEN", "a-secret-that-stays");
  await old.deploy(runnerSource("whole", settings, 1));
  const from = at(old, "whole", "é \0 1");
  const picture = randomBytes(1_200_000);
  await from.files.write("a.bin", picture);
  const first = await from.sendAndWait(count, { idempotencyKey: "first" });
  const large = job((ctx, text) => {
    ctx.state.text = text;
    ctx.schedule("later", new Date("2999-01-01"), null);
    return text;
  }, randomBytes(300_000).toString("hex"));
  const second = await from.sendAndWait(large);
  await from.files.write("a.bin", "replaced");
  await from.signal("early", "kept");
  const waiting = await from.send(
    job(async (ctx, _, label) => [(await ctx.waitFor("go")).data, (await ctx.waitFor("early")).data, label]),
  );
  await asleep(from);
  const queued = await from.send(count);
  await old.deploy(runnerSource("whole", settings, 2));
  const before = await from.hibernate().then(() => from.get());

  const file = join(old.folder, "whole.tar");
  expect(await dormouse(old, "export", "whole", "-o", file)).toMatchObject({
    code: 0,
    stderr: "Exported 1 session of 1 agent\n",
  });
  expect(readFileSync(file).includes("a-secret-that-stays")).toBe(false);
  expect(await dormouse(next, "import", file)).toEqual({
    code: 0,
    stdout: "Imported 1 session and 1 agent\n",
    stderr: "warning: a secret is missing: run `dormouse secret set TOKEN`\n",
  });
  await next.client.setSecret("TOKEN", "a-secret-that-stays");

  const to = at(next, "whole", "é \0 1");
  expect(await to.get()).toEqual(before);
  expect(await eventsTo(to, before.last_event_id)).toEqual(await eventsTo(from, before.last_event_id));
  expect(await next.client.task(second.task_id)).toEqual(second);
  expect((await dormouse(next, "import", file)).stdout).toMatch(/Imported 0 sessions.*\nSkipped 1 session/);
  expect(await published(next, STREAMS.results, "dormouse.*.default.whole.*")).toBe(0);

  expect(await to.sendAndWait(count, { idempotencyKey: "first" })).toEqual(first);
  await to.signal("go", "now");
  expect((await ended(next, waiting)).output).toEqual(["now", "kept", 1]);
  expect((await ended(next, queued)).output).toBe(2);
  expect(await to.run(job((_ctx, _, label) => label))).toBe(2);
  await to.rewind({ task: first.task_id });
  expect((await to.get()).state).toEqual({ count: 1 });
  expect(picture.equals(Buffer.from(await (await to.files.read("a.bin")).arrayBuffer()))).toBe(true);
});

test("a deleted session comes back in its own fleet, past the positions that it has used", async () => {
  await old.deploy(runnerSource("restored", { codeSandbox: {} }));
  const session = at(old, "restored");
  await session.files.write("a.txt", "one");
  const first = await session.sendAndWait(count, { idempotencyKey: "first" });
  await session.run(job((ctx, text) => void Object.assign(ctx.state, { text }), randomBytes(200_000).toString("hex")));
  const waiting = await session.send(job(async (ctx) => (await ctx.waitFor("go")).data));
  await asleep(session);
  await old.request("PUT", "/v1/agents/restored/sessions/main/files/queued.txt?wait=0s", "two");
  const file = await exportOf(old.client, { agent: "restored", session: "main" });
  expect((await membersOf(file)).at(-1).body).toMatchObject({ sessions: 1, missing: 0, problems: [] });
  await old.client.cancel(waiting.task_id);
  const lost = await session.sendAndWait(count, { idempotencyKey: "after the backup" });
  const { last_event_id } = await session.hibernate();
  await session.delete();

  expect(await old.client.backups.import(file)).toMatchObject({ imported: 1, renumbered: 1, failed: 0 });
  expect((await eventsTo(session, 0))[0].id).toBeGreaterThan(last_event_id);
  expect(await session.sendAndWait(count, { idempotencyKey: "first" })).toEqual(first);
  await expect(old.client.task(lost.task_id)).rejects.toMatchObject({ code: "task_deleted" });
  await session.signal("go", "again");
  expect((await ended(old, waiting)).output).toBe("again");
  expect(
    await session.run(
      job(async (ctx) => [await ctx.files.read("a.txt"), await ctx.files.read("queued.txt"), ctx.state.text.length]),
    ),
  ).toEqual(["one", "two", 400_000]);
  await session.rewind({ task: first.task_id });
  expect((await session.get()).state).toEqual({ count: 1 });
});

test("a turn that ran on in the old fleet is not repeated until its session is retried", async (test) => {
  const { name, api, session } = await deployTurn(old, test, async (_ctx, { get, post }) => [
    await get("/held"),
    await post("/pay"),
  ]);
  const task = await session.send(null);
  const held = await api.arrival("/held");
  const file = await exportOf(old.client, { agent: name, wait: 0 });
  held.response.end("old");
  await ended(old, task);

  expect(await next.client.backups.import(file)).toMatchObject({ imported: 1, marked: 1 });
  expect(await at(next, name).get()).toMatchObject({ status: "faulty", fault: expect.stringContaining("old fleet") });
  await expect(at(next, name).send(null)).rejects.toMatchObject({ code: "session_faulty" });
  expect(api.at("/held")).toHaveLength(1);
  await at(next, name).retry();
  (await api.arrival("/held", 2)).response.end("new");
  expect((await ended(next, task)).output).toEqual(["new", "/pay 2"]);

  expect(await other.backups.import(file, { otherTenant: true, resumeRunning: true })).toMatchObject({ marked: 0 });
  (await api.arrival("/held", 3)).response.end("resumed");
  expect((await other.task(task.task_id, { wait: "30s" })).output).toEqual(["resumed", "/pay 3"]);
});

test("an answer that arrives between the export of a caller and that of its callee is not lost", async () => {
  await old.deploy(runnerSource("pair", { calls: ["pair"], codeSandbox: {} }));
  const callee = job(async (ctx) => (await ctx.waitFor("go")).data);
  const caller = job(
    async (ctx, { count, callee }) => {
      await ctx.call("pair", count, { session: "counter" });
      return ctx.call("pair", callee, { session: "z-callee" });
    },
    { count, callee },
  );
  const task = await at(old, "pair", "a-caller").send(caller);
  await until(async () => (await idsOf(old.client, "pair")).includes("z-callee"));
  await Promise.all(["a-caller", "z-callee"].map((id) => asleep(at(old, "pair", id))));
  // More than the sockets hold, and more sessions than are read ahead, so that a slow reader holds up the export.
  await at(old, "pair", "b-large").files.write("large", randomBytes(30_000_000));
  await Promise.all(Array.from({ length: 20 }, (_, index) => at(old, "pair", `c${index}`).run(count)));

  const parts = [];
  let answered;
  for await (const part of (await old.client.backups.export({ agent: "pair" })).body) {
    if (parts.push(part) < 20 || answered) continue;
    await at(old, "pair", "z-callee").signal("go", "the answer");
    answered = await ended(old, task);
  }
  const file = Buffer.concat(parts);
  expect(
    recordsIn(await membersOf(file)).filter(({ type, key }) => type === "ended" && task.task_id.endsWith(key)),
  ).toEqual([]);

  expect(await next.client.backups.import(file)).toMatchObject({ imported: 24, failed: 0, marked: 0 });
  expect((await ended(next, task)).output).toBe("the answer");
  expect((await at(next, "pair", "counter").get()).state).toEqual({ count: 1 });
  expect(
    await published(
      next,
      STREAMS.results,
      `dormouse.results.default.pair.${Buffer.from("z-callee").toString("base64url")}`,
    ),
  ).toBe(0);
});

test("a message that is still in the outbox is delivered, but not before the whole file is in", async () => {
  await old.deploy(runnerSource("sender", { calls: ["sender"] }));
  await at(old, "sender", "z").run(count);
  const task = await at(old, "sender", "a").send(
    job(async (ctx, count) => {
      await ctx.sleep("1500ms");
      return ctx.call("sender", count, { session: "z" });
    }, count),
  );
  await asleep(at(old, "sender", "a"));
  await at(old, "sender", "z").hibernate();
  // While the recipient is locked by nobody who answers, the message stays where it is.
  const redis = new Redis(old.fleet.redis.url);
  onTestFinished(() => redis.disconnect());
  const [meta] = await redis.keys("*:session:default.sender.eg");
  await redis.hset(meta, "holder", "nobody");
  await until(
    async () =>
      (await old.client.task(task.task_id)).status === "waiting" &&
      recordsIn(await membersOf(await exportOf(old.client, { agent: "sender" }))).some(({ type }) => type === "posted"),
  );
  const members = await membersOf(await exportOf(old.client, { agent: "sender" }));
  await redis.hdel(meta, "holder");

  const cut = members.slice(
    0,
    members.findLastIndex(({ kind }) => kind === "session"),
  );
  await expect(next.client.backups.import(await fileOf(cut))).rejects.toThrow("is cut short");
  expect(await idsOf(next.client, "sender")).toEqual(["a"]);
  const target = new Redis(next.fleet.redis.url);
  onTestFinished(() => target.disconnect());
  const items = (
    await Promise.all(
      (await target.keys("*:outbox")).map((key) => target.zrangebyscore(key, Date.now() + 3600_000, "+inf")),
    )
  ).flat();
  expect(items).toEqual([expect.stringContaining("default.sender.YQ ")]);
  expect(await next.client.backups.import(await fileOf(members))).toMatchObject({ imported: 1, skipped: 1 });
  expect((await ended(next, task)).output).toBe(2);
});

test("killing the state-store and the gateway leaves whole sessions, and the import goes on", async () => {
  await old.deploy(runnerSource("many"));
  await at(old, "many").run(
    job((ctx, text) => void Object.assign(ctx.state, { text }), randomBytes(100_000).toString("hex")),
  );
  await at(old, "many").run(count);
  const members = await membersOf(await exportOf(old.client, { agent: "many" }));
  const first = members.findIndex(({ kind }) => kind === "session");
  const copies = Array.from({ length: 75 }, (_, index) => [
    { kind: "session", body: { ...members[first].body, sessionId: `copy-${index}` } },
    ...members.slice(first + 1, -1),
  ]);
  const file = await fileOf([...members.slice(0, first), ...copies.flat(), members.at(-1)]);
  const isWhole = async (id) =>
    expect((await at(next, "many", id).get()).state).toEqual({ text: expect.stringMatching(/^\w{200000}$/), count: 1 });

  let tries = 0;
  async function* withKills() {
    const victim = ["state-store", "gateway"][tries++];
    const middle = Math.floor((file.length * tries) / 3);
    yield file.subarray(0, middle);
    if (victim) {
      const seen = await until(
        async () =>
          (await idsOf(next.client, "many").catch(() => [])).length > 10 * tries && idsOf(next.client, "many"),
      );
      const [service] = next.fleet.services[victim];
      service.child.kill("SIGKILL");
      await service.restart();
      await Promise.all(seen.slice(-3).map(isWhole));
      if (victim === "state-store") throw new Error("cut off");
    }
    yield file.subarray(middle);
  }
  await expect(next.client.backups.import(withKills)).rejects.toThrow("cut off");
  const report = await next.client.backups.import(withKills);
  expect(report.skipped).toBeGreaterThan(20);
  expect(report).toMatchObject({ failed: 0, imported: 75 - report.skipped });
  for (const id of await idsOf(next.client, "many")) await isWhole(id);
});

test("the commands import nothing of a bad file, and leave no file after a failure", async () => {
  await old.deploy(runnerSource("files"));
  await Promise.all(["a", "b"].map((id) => at(old, "files", id).run(count)));
  const file = await exportOf(old.client, { agent: "files" });
  const path = join(old.folder, "bad.tar");
  const damaged = Buffer.from(file);
  damaged[file.lastIndexOf("started")] ^= 1;
  for (const [bytes, message] of [
    [damaged, "is damaged"],
    [file.subarray(0, -2048), "is cut short"],
  ]) {
    writeFileSync(path, bytes);
    expect(await dormouse(next, "import", path)).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
  }
  await expect(idsOf(next.client, "files")).rejects.toMatchObject({ code: "unknown_agent" });

  const names = readdirSync(old.folder);
  expect(await dormouse(old, "export", "files", "c", "-o", join(old.folder, "none.tar"))).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('no session "c"'),
  });
  expect(readdirSync(old.folder)).toEqual(names);

  await next.deploy(runnerSource("files", {}, 2));
  await at(next, "files", "a").run(job(() => "its own"));
  writeFileSync(path, file);
  const outcome = await dormouse(next, "import", path);
  expect(outcome).toMatchObject({ code: 2, stdout: "Imported 1 session and 0 agents\n" });
  expect(outcome.stderr).toMatch(/keeps its current version.*\nerror: files "a": another session has this id/);
  expect((await at(next, "files", "a").get()).state).toEqual({});
  await expect(other.backups.import(file)).rejects.toThrow("is of the tenant default");
});

test("a session with a malformed record or over a limit is refused, and the rest are imported", async () => {
  await old.deploy(runnerSource("checked"));
  await at(old, "checked").run(count);
  const members = await membersOf(await exportOf(old.client, { agent: "checked" }));
  const first = members.findIndex(({ kind }) => kind === "session");
  const { head } = members[first].body;
  const task = { key: "k".repeat(23), trace: "a".repeat(32), inputHash: "" };
  const data = encode(null);
  const posted = { type: "posted", key: task.key, trace: task.trace, purpose: { kind: "task" } };
  const schedule = (name) => ({ type: "scheduled", scope: "", name, at: 9e13, data });
  const cases = {
    "another tenant": [{ ...posted, to: "other.checked.YQ" }],
    "not an agent's name": [{ ...posted, to: "default.a b.YQ" }],
    "no session sends": [{ ...posted, to: "default.checked.YQ", purpose: { kind: "signal", name: "a", sender: "b" } }],
    "Invalid discriminator": [{ type: "unheard of" }],
    "Unrecognized key": [{ type: "took", effect: 1, more: true }],
    "is out of turn": [{ type: "started", ...task, version: "0".repeat(32) }],
    "is not in this fleet": [
      { type: "accepted", ...task, input: data },
      { type: "started", ...task, version: "0".repeat(32) },
    ],
    "list of files": [{ type: "filed", data: Buffer.from("ddffffffff", "hex") }],
    "a list of files[0][0]": [{ type: "filed", data: encode([["../up", null]]) }],
    "limits.schedules": ["a", "b", "c"].map(schedule),
    "limits.valueBytes": [{ type: "accepted", ...task, input: { id: "a", size: 1e12 } }],
    "limits.stateBytes": [{ type: "changed", data: { id: "a", size: 1e9 } }],
    "is too large": [{ type: "logged", scope: "", level: "info", text: "a".repeat(1e6) }],
    sound: [schedule("a")],
  };
  const sessions = Object.entries(cases).flatMap(([sessionId, records]) => [
    { kind: "session", body: { ...members[first].body, sessionId, head: head + records.length } },
    ...members.slice(first + 1, -2),
    { kind: "journal", body: { entries: [{ after: head, at: 1, records }], undelivered: [head + 1] } },
    { kind: "done", body: {} },
  ]);
  const report = await next.client.backups.import(
    await fileOf([...members.slice(0, first), ...sessions, members.at(-1)]),
  );
  expect(report).toMatchObject({ imported: 1, failed: Object.keys(cases).length - 1 });
  for (const { session_id, message } of report.problems) expect(message).toContain(session_id);
  expect(await idsOf(next.client, "checked")).toEqual(["sound"]);
  expect(await at(next, "checked", "sound").run(count)).toBe(2);
});
