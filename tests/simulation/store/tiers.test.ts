/** Moving a session, or its older parts, changes where it is stored and nothing else. */

import { randomBytes } from "node:crypto";
import { expect, test, vi } from "vitest";
import { bytesOf, putBlob } from "../../../libs/journal/blobs.ts";
import { recordsOf } from "../../../libs/journal/load.ts";
import { pack } from "../../../libs/journal/packing.ts";
import { partitionPrefix } from "../../../libs/platform/redis.ts";
import { sessionPrefix } from "../../../services/state-store/pack-store.ts";
import { adoptAll } from "../../../services/state-store/tiers/adopt.ts";
import { claimMove } from "../../../services/state-store/tiers/claim.ts";
import { move } from "../../../services/state-store/tiers/move.ts";
import { tidy } from "../../../services/state-store/tiers/tidy.ts";
import { addStubs, usedMemory } from "../../support/archived-sessions.ts";
import { redisBenches } from "./benches.ts";
import { ADDRESS as address, lockRequest, taskRecord, woke, writer } from "./writer.ts";

const open = redisBenches();
const KB = 1024;
const DAYS_AGO = Date.now() - 2 * 86_400_000;
const owner = { address, origin: 0 };
const keyOf = (kind) => `${partitionPrefix(0)}${kind}:${address}`;
const taskKey = (n) => `${String(n).padStart(22, "k")}0`;
const ended = (n, data) => taskRecord("ended", taskKey(n), { data });
const same = (a, b) => expect(Buffer.compare(pack(a), pack(b))).toBe(0);
const isArchived = async ({ sessions }) => (await sessions.describe({ address })).archived === true;

/** Takes the lock, commits an entry for each record, and lets go. With `state`, the last commit has a snapshot. */
async function visit(store, attempt, records, { state, ...last } = {}) {
  const { commit, lock } = await writer(store, "a", attempt);
  for (const record of records.slice(0, -1)) await commit([record]);
  const snapshot = state && { position: lock.head + records.length - 1, data: state };
  await commit(records.slice(-1), { release: true, snapshot, ...last });
}

async function journalOf({ store, sessions }, after = 0) {
  const records = [];
  for await (const page of recordsOf(store, address, after, (await sessions.describe({ address })).head))
    records.push(...page.map(([, record]) => record));
  return records;
}

async function objectsOf({ storage }) {
  const keys = [];
  for await (const page of storage.list(sessionPrefix(owner))) keys.push(...page.map(({ key }) => key));
  return keys;
}

test("an archived session is read without a write to Redis, and woken with one request", async () => {
  const bench = await open();
  const { store, sessions, redis, storage } = bench;
  const records = [ended(1, randomBytes(100 * KB)), ended(2), woke("a")];
  await visit(store, 1, records, { state: randomBytes(100 * KB) });
  const hot = await sessions.open({ address });
  await bench.archiveAll();
  expect(await redis.keys(`*${address}*`)).toEqual([]);

  const [reads, keys] = [vi.spyOn(storage, "read"), (await redis.keys("*")).sort()];
  same(await sessions.open({ address }), { ...hot, info: { ...hot.info, archived: true } });
  for (const after of [0, 1, 2]) same({ read: await journalOf(bench, after) }, { read: records.slice(after) });
  expect(await store.lookUp({ address, keys: [taskKey(2), taskKey(3)] })).toEqual([ended(2), null]);
  expect((await redis.keys("*")).sort()).toEqual(keys);

  const lock = await store.lock(lockRequest("b", 1, { keys: [taskKey(1)] }));
  expect(lock).toMatchObject({ epoch: 2, allNew: false, entries: hot.image.entries });
  expect(reads).toHaveBeenCalledOnce();
  expect(await redis.zcard(keyOf("segments"))).toBe(1);
});

test.each([
  ["is woken", (store) => writer(store, "b", 1)],
  ["is woken, commits and is let go", (store) => visit(store, 2, [woke("later")])],
])("a session that %s during the upload stays in Redis", async (_, overtake) => {
  const bench = await open();
  await visit(bench.store, 1, [woke("a")]);
  await bench.pickAll();
  const claim = await claimMove(bench.scripts, address);
  await overtake(bench.store);
  // So that only the head and the lock tell it from the session that was claimed.
  await bench.pickAll();
  const before = await journalOf(bench);
  await expect(move(bench.scripts, bench.objects, claim)).rejects.toMatchObject({ code: "unavailable" });
  expect([await isArchived(bench), await journalOf(bench)]).toEqual([false, before]);
  await tidy(bench.scripts, bench.objects, owner, 0);
  expect(await objectsOf(bench)).toEqual([]);
});

test("an upload that ends after an erase revives nothing, and is removed", async () => {
  const bench = await open();
  await visit(bench.store, 1, [woke("a")]);
  await bench.pickAll();
  const claim = await claimMove(bench.scripts, address);
  const put = bench.storage.put;
  vi.spyOn(bench.storage, "put").mockImplementation((...args) => bench.erase(address).then(() => put(...args)));
  await expect(move(bench.scripts, bench.objects, claim)).rejects.toMatchObject({ code: "unavailable" });
  expect([await bench.sessions.describe({ address }), (await objectsOf(bench)).length]).toEqual([null, 1]);
  await tidy(bench.scripts, bench.objects, owner, 0);
  expect(await objectsOf(bench)).toEqual([]);
});

test("a session stays while its outbox has items or it needs a node; one that waits goes, and falls due", async () => {
  const bench = await open();
  await visit(bench.store, 1, [taskRecord("accepted", "k")], { unfinished: 1 });
  await bench.archiveAll();
  expect(await isArchived(bench)).toBe(false);
  await visit(bench.store, 2, [taskRecord("paused", "k")], { unfinished: 1, asleep: true, wakeAt: 1 });
  await bench.archiveAll({ keepOutbox: true });
  expect(await isArchived(bench)).toBe(false);
  await bench.archiveAll();
  expect(await isArchived(bench)).toBe(true);
  expect((await bench.store.survey({ partition: 0 })).due).toEqual([address]);
});

test("an awake session's older journal, blobs and in time task keys leave Redis, and are still found", async () => {
  const bench = await open();
  const { store, redis, blobs, storage } = bench;
  const [old, needed] = [randomBytes(300 * KB), randomBytes(200 * KB)];
  const { commit } = await writer(store, "a", 1);
  const records = Array.from({ length: 8 }, (_, n) => ended(n, randomBytes(120 * KB)));
  records.push(ended(8, await putBlob(blobs, address, old)), ended(9, await putBlob(blobs, address, needed)));
  for (const record of records.slice(0, -1)) await commit([record]);
  await commit(records.slice(-1), { snapshot: { position: 9, data: Buffer.from("state") } });
  await bench.mergeAll();
  await redis.hset(keyOf("session"), "updated", DAYS_AGO);
  await bench.moveAll();
  expect([await redis.zcard(keyOf("segments")), await redis.smembers(keyOf("blobs"))]).toEqual([
    0,
    [records[9].data.id],
  ]);
  await bench.moveAll();
  expect((await redis.hkeys(keyOf("tasks"))).sort()).toEqual([6, 7, 8, 9].map(taskKey));

  same({ read: await journalOf(bench) }, { read: records });
  for (const n of [0, 7]) same(await store.lookUp({ address, keys: [taskKey(n)] }), [records[n]]);
  expect(old.equals(await bytesOf(blobs, address, records[8].data))).toBe(true);

  vi.spyOn(storage, "read").mockRejectedValue(new Error("down"));
  expect(await store.lock(lockRequest("a", 2))).toMatchObject({ head: 10 });
  expect(await store.lookUp({ address, keys: [taskKey(99)], recent: true })).toEqual([null]);
  expect(needed.equals(await bytesOf(blobs, address, records[9].data))).toBe(true);
});

test("archiving again uploads what has changed, and tidying leaves only what the root names", async () => {
  const bench = await open();
  const { store, blobs, storage, scripts, objects, redis } = bench;
  const state = randomBytes(1500 * KB);
  const records = Array.from({ length: 6 }, (_, n) => ended(n, randomBytes(110 * KB)));
  await visit(store, 1, [...records, woke("a")], { state: await putBlob(blobs, address, state) });
  await bench.archiveAll();
  const [puts, first] = [vi.spyOn(storage, "put"), await objectsOf(bench)];
  for (const attempt of [2, 3, 4]) {
    await visit(store, attempt, [woke("a")]);
    await bench.archiveAll();
  }
  expect(puts.mock.calls.map(([, { length }]) => length < 4 * KB)).toEqual([true, true, true]);
  await tidy(scripts, objects, owner, 0);
  expect(await objectsOf(bench)).toHaveLength(first.length);
  expect(await redis.exists(`${partitionPrefix(0)}tidyings`)).toBe(0);
  const { image } = await bench.sessions.open({ address });
  expect(state.equals(await bytesOf(blobs, address, image.snapshot))).toBe(true);
  same({ read: await journalOf(bench) }, { read: [...records, ...Array(4).fill(woke("a"))] });

  await visit(store, 5, [woke("a"), woke("a")], { state: Buffer.from("small") });
  await bench.archiveAll();
  await tidy(scripts, objects, owner, 0);
  expect((await objectsOf(bench)).filter((key) => key.includes("snapshot"))).toEqual([]);
});

test("a slow restore goes on between calls, reads each object once, and writes in bounded parts", async () => {
  const bench = await open();
  const { store, blobs, storage, scripts } = bench;
  const state = randomBytes(3000 * KB);
  await visit(store, 1, [woke("a"), woke("a")], { state: await putBlob(blobs, address, state) });
  await bench.archiveAll();
  let resume: (value?: unknown) => void;
  const [held, read, runs] = [new Promise((resolve) => (resume = resolve)), storage.read, vi.spyOn(scripts, "run")];
  const reads = vi.spyOn(storage, "read").mockImplementation(async (key, ...range) => {
    if (key.endsWith("snapshot-9")) await held;
    return read(key, ...range);
  });
  await expect(store.lock(lockRequest("a", 2))).rejects.toMatchObject({ code: "unavailable" });
  await bench.archiveAll();
  expect(await isArchived(bench)).toBe(true);
  resume();
  const { snapshot } = await vi.waitFor(() => store.lock(lockRequest("a", 3)), 30_000);
  expect(state.equals(await bytesOf(blobs, address, snapshot))).toBe(true);
  expect(reads).toHaveBeenCalledTimes(13);
  for (const call of runs.mock.calls)
    expect(Buffer.concat(call.filter(Buffer.isBuffer)).length).toBeLessThan(1500 * KB);
});

test("a deleted archive's task keys hold for a day, after which its tombstone is a stub that keeps the epoch", async () => {
  const bench = await open();
  const { store, redis } = bench;
  await visit(store, 1, [ended(1)]);
  await bench.archiveAll();
  expect(await bench.erase(address)).toBe("erased");
  await bench.storage.removeAll(sessionPrefix(owner));
  await bench.moveAll();
  expect(await store.lookUp({ address, keys: [taskKey(1)] })).toEqual(["deleted"]);
  expect(await redis.pttl(keyOf("deleted"))).toBeGreaterThan(86_400_000);

  await redis.hset(keyOf("session"), "erasedAt", DAYS_AGO);
  await bench.moveAll();
  expect(await redis.keys(`*${address}*`)).toEqual([keyOf("deleted")]);
  expect(await store.lock(lockRequest("b", 1, { create: false }))).toEqual({ refused: "absent" });
  expect(await store.lock(lockRequest("b", 1))).toMatchObject({ epoch: 3, origin: 1, head: 1 });
});

test("a listing has hot and archived sessions in the byte order of their ids", async () => {
  const bench = await open(2);
  const ids = ["a", "a\0", "a\0\0b", "a\0\x01", "a\x01", "ab", "é", "🐭"];
  const make = async (id) =>
    (await writer(bench.store, "a", 1, `acme.support.${Buffer.from(id).toString("base64url")}`)).commit([woke("a")], {
      release: true,
    });
  for (const id of ids) if (id !== "a\0\x01") await make(id);
  await bench.archiveAll();
  await make("a\0\x01");
  const list = async (query) =>
    (await bench.sessions.listSessions({ agentPath: "acme.support", prefix: "", limit: 3, ...query })).map(
      ({ sessionId, info }) => info && sessionId,
    );
  for (const [index, after] of ids.entries()) expect(await list({ after })).toEqual(ids.slice(index + 1, index + 4));
  expect(await list({ prefix: "a\0", limit: 9 })).toEqual(ids.slice(1, 4));
  expect(await list({ hot: true })).toEqual(["a\0\x01"]);
});

test("a session that a release without tiers let go is found", async () => {
  const bench = await open();
  await visit(bench.store, 1, [woke("a")]);
  await bench.redis.del(await bench.redis.keys("*:idle*"));
  await adoptAll(bench.scripts);
  await bench.archiveAll();
  expect(await isArchived(bench)).toBe(true);
});

test("an archived session with a UUID costs Redis under 200 bytes", async () => {
  const { redis } = await open();
  await addStubs(redis, 1, "acme.support", 1000);
  const before = await usedMemory(redis);
  await addStubs(redis, 1, "acme.support", 7000);
  await vi.waitFor(async () => expect(((await usedMemory(redis)) - before) / 7000).toBeLessThan(200), 20_000);
});
