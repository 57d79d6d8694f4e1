import { join } from "node:path";
import { Redis } from "ioredis";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { LocalService } from "../../libs/local/fleet-service.ts";
import { startFleet, until } from "../support/fleet.ts";
import { type Ledger, startLedger } from "./ledger.ts";
import { addressOf, publishTasks } from "./nats.ts";

const env = { DORMOUSE_STREAMS_TASKS_BYTES: "64KiB", DORMOUSE_NODE_DRAIN_TIME: "0s" };

let ledger: Ledger;
let fleet: Ledger["fleet"];
beforeAll(async () => {
  ledger = await startLedger({ env });
  fleet = ledger.fleet;
});
afterAll(() => ledger?.stop());

const post = ({ path }, input) => ledger.request("POST", `${path}/tasks`, { input });

/** Changes a setting of Redis, and gives a function that changes it back, as the end of the test does too. */
async function configureRedis(name, value) {
  const redis = new Redis(fleet.redis.url);
  const [, before] = await redis.config("GET", name);
  const restore = () => redis.config("SET", name, before);
  onTestFinished(() => restore().finally(() => redis.disconnect()));
  await redis.config("SET", name, value);
  return restore;
}

test("a full task stream refuses a task with 503 rather than wait, and keeps those it has", async () => {
  const [scheduler] = fleet.services.scheduler;
  const session = ledger.session("full-stream");
  const padding = "x".repeat(10_000);
  const names = [];
  const fill = async () => {
    for (let name = 0; name < 100; names.push(name++))
      await publishTasks(fleet, [[addressOf("ledger", "full-stream"), { name, padding }]]);
  };
  await scheduler.child.stop();
  await expect(fill()).rejects.toThrow("maximum bytes exceeded");

  const { status, headers, body } = await post(session, { name: "refused", padding });
  expect([status, headers.get("retry-after")]).toEqual([503, "1"]);
  expect(body.detail).toBe("the task queue refused the task: maximum bytes exceeded");

  await scheduler.restart();
  await session.api.run({ name: "after" });
  expect(await session.namesAt(names.length + 1)).toEqual([...names, "after"]);
});

test("a full Redis refuses new tasks, while accepted ones finish and a session can be deleted", async () => {
  const old = ledger.session("old");
  await old.api.run({ name: "kept" });
  const busy = ledger.session("busy");
  const receipts = [await busy.api.send({ name: "running", gate: "POST" })];
  receipts.push(await busy.api.send({ name: "queued" }, { idempotencyKey: "queued" }));
  await busy.reachesGate();

  const restore = await configureRedis("maxmemory", "1");
  const probe = ledger.session("probe");
  await until(async () => (await post(probe, { name: "probe", silent: true })).status !== 202);
  for (const session of [busy, old, ledger.session("new")])
    expect(await post(session, { name: "refused" })).toMatchObject({ status: 503, body: { code: "store_full" } });
  expect((await busy.api.send({ name: "queued" }, { idempotencyKey: "queued" })).task_id).toBe(receipts[1].task_id);
  await until(async () => /watermark/.test((await ledger.client.status()).problems));

  busy.openGate();
  expect(await busy.outcomesOf(receipts)).toEqual([1, 2]);
  await busy.api.hibernate();
  expect((await ledger.request("DELETE", old.path)).status).toBe(204);
  expect((await ledger.request("GET", old.path)).status).toBe(404);

  await restore();
  expect(await busy.api.run({ name: "after" })).toBe(3);
  expect(busy.effects).toEqual(["running", "queued", "after"]);
});

test("a task whose commit Redis refuses for a while ends without another task to wake its session", async () => {
  const session = ledger.session("refused-commit");
  await session.api.send({ name: "stuck", gate: "GET" });
  await session.reachesGate();
  const redis = new Redis(fleet.redis.url);
  onTestFinished(() => redis.disconnect());

  await redis.acl("SETUSER", "default", "-xadd");
  session.openGate();
  await until(() => ledger.logs.some(({ message }) => message.startsWith("dropping a session after an error")));
  await redis.acl("SETUSER", "default", "+xadd");

  expect(await session.namesAt(1)).toEqual(["stuck"]);
  expect(session.effects).toEqual(["stuck"]);
});

test.each([
  ["state-store", "appendfsync", "everysec", "always"],
  ["scheduler", "maxmemory-policy", "allkeys-lru", "noeviction"],
])("a %s refuses to start on a Redis with %s %s", async (service, name, value, wanted) => {
  await configureRedis(name, value);
  await expect(fleet.add(service)).rejects.toThrow(
    `Redis has "${name} ${value}", which can lose accepted tasks: set "${name} ${wanted}"`,
  );
});

test("a state-store refuses to start with another partition count", async () => {
  const settings = {
    DORMOUSE_CONFIG: "none",
    DORMOUSE_NATS_URL: fleet.nats.url,
    DORMOUSE_REDIS_URL: fleet.redis.url,
    DORMOUSE_STORAGE_FOLDER: join(ledger.folder, "data/storage"),
    DORMOUSE_PARTITIONS: "8",
  };
  const store = new LocalService("state-store", settings, () => {});
  onTestFinished(() => store.child.stop());
  await expect(store.restart()).rejects.toThrow("partitions is 8, but this fleet was made with 16: set it to 16");
  expect((await ledger.client.status()).partitions).toBe(16);
});

test("another fleet refuses this one's storage", async () => {
  const other = startFleet({ env: { DORMOUSE_STORAGE_FOLDER: join(ledger.folder, "data/storage") } });
  await expect(other).rejects.toThrow("the storage belongs to a fleet with another Redis");
});

// Last, because it stops the fleet that the others share.
test("a fleet stopped and started again on its folder keeps every session", async () => {
  const [awake, asleep, cut] = ["awake", "asleep", "cut"].map((id) => ledger.session(id));
  await awake.api.run({ name: "before" }, { idempotencyKey: "before" });
  await asleep.api.run({ name: "before" });
  await asleep.api.hibernate();
  const receipts = [await cut.api.send({ name: "running", gate: "GET" }), await cut.api.send({ name: "queued" })];
  await cut.reachesGate();
  const idsIn = async (client) => (await client.agent("ledger").sessions()).items.map(({ session_id }) => session_id);
  const ids = await idsIn(ledger.client);

  const exits = Object.values(fleet.services).map(([{ child }]) => child.exited);
  await fleet.stop();
  expect((await Promise.all(exits)).map(({ code }) => code)).toEqual([0, 0, 0, 0, 0]);
  cut.openGate();
  const { client, stop } = await startFleet({ env, dataDir: join(ledger.folder, "data") });
  onTestFinished(stop);

  expect(await idsIn(client)).toEqual(ids);
  expect(await ledger.session("cut", client).outcomesOf(receipts)).toEqual([1, 2]);
  expect(await ledger.session("awake", client).api.run({ name: "before" }, { idempotencyKey: "before" })).toBe(1);
  for (const id of ["awake", "asleep"]) expect(await ledger.session(id, client).api.run({ name: "after" })).toBe(2);
  expect([awake.effects, asleep.effects]).toEqual([
    ["before", "after"],
    ["before", "after"],
  ]);
  expect(cut.effects).toEqual(["running", "queued"]);
});
