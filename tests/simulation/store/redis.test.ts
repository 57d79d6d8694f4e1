/** What only the real scripts can show. */

import { randomBytes } from "node:crypto";
import { expect, onTestFinished, test } from "vitest";
import { loadFold, lookUpAll } from "../../../libs/journal/load.ts";
import { defineScript, partitionPrefix } from "../../../libs/platform/redis.ts";
import { redisBenches } from "./benches.ts";
import { ADDRESS as address, lockRequest, recordsIn, taskRecord, woke, writer } from "./writer.ts";

const open = redisBenches();
const NATS_MESSAGE_BYTES = 1024 * 1024;

async function aofBytes(redis) {
  return Number(/^aof_current_size:(\d+)/m.exec(await redis.info("persistence"))[1]);
}

test("a repeated lock or commit reaches the append-only file, so its answer waits for a sync", async () => {
  const { store, redis } = await open();
  const writes = async (operation) => {
    const before = await aofBytes(redis);
    await operation();
    return (await aofBytes(redis)) > before;
  };
  const a = await writer(store, "a", 1);
  expect(await writes(() => store.lock(lockRequest("a", 1)))).toBe(true);
  for (const request of [a.next([woke("a")]), a.next([]), a.next([woke("a")], { release: true })]) {
    await store.commit(request);
    expect(await writes(() => store.commit(request))).toBe(true);
  }
  expect(await writes(() => store.read({ address, after: 0 }))).toBe(false);
});

test("a full Redis still takes locks, commits, leases, evictions and deletes", async () => {
  const { store, redis, erase } = await open();
  await redis.config("SET", "maxmemory", 1);
  onTestFinished(() => redis.config("SET", "maxmemory", 0));
  await expect(redis.set("ordinary", "write")).rejects.toThrow(/^OOM/);

  const a = await writer(store, "a", 1);
  expect(await a.commit([taskRecord("ended", "k")])).toBe("committed");
  const takeLease = defineScript(redis, new URL("../../../services/scheduler/lua/lease.lua", import.meta.url));
  const lease = await takeLease(partitionPrefix(0), "scheduler", 60_000, 0);
  expect(await store.evict({ partition: 0, lease, node: "a" })).toBe(0);
  expect(await erase(address)).toBe("erased");
  expect(await recordsIn(store)).toEqual([]);
});

test("a commit that Redis refuses moves no head and spares the rest of its batch", async () => {
  const { store, redis } = await open();
  const [broken, sound] = [await writer(store, "a", 1), await writer(store, "a", 2, "acme.support.czI")];
  await redis.set(`${partitionPrefix(0)}journal:${address}`, "not a stream");
  const outcomes = await Promise.allSettled([broken.commit([taskRecord("accepted", "k")]), sound.commit([woke("a")])]);
  expect(outcomes).toMatchObject([{ reason: { message: expect.stringMatching(/WRONGTYPE/) } }, { value: "committed" }]);
  expect(await store.lock(lockRequest("a", 3, { keys: ["k"] }))).toMatchObject({ head: 0, allNew: true });
});

test("many locks are evicted in bounded batches", async () => {
  const { store, setLease } = await open();
  await setLease(0, 1);
  const writers = await Promise.all(Array.from({ length: 300 }, (_, n) => writer(store, "a", 1, `acme.support.s${n}`)));
  await Promise.all(writers.map(({ commit }) => commit([woke("a")], { unfinished: 1 })));
  const evict = () => store.evict({ partition: 0, lease: 1, node: "a" });
  expect([await evict(), await evict()]).toEqual([44, 0]);
  expect((await store.survey({ partition: 0 })).unplaced).toHaveLength(300);
});

test("a long journal is loaded and looked up whole, in answers that each fit a NATS message", async () => {
  const { store } = await open();
  const a = await writer(store, "a", 1);
  const tasks = Array.from({ length: 40 }, (_, n) => taskRecord("accepted", `k${n}`, { input: randomBytes(60_000) }));
  for (const task of tasks) await a.commit([task]);
  const keys = tasks.map(({ key }) => key);
  const lock = await store.lock(lockRequest("a", 2));
  for (const { entries } of [lock, await store.read({ address, after: 0 })]) {
    expect(Buffer.concat(entries).length).toBeLessThan(NATS_MESSAGE_BYTES);
  }
  expect((await store.lookUp({ address, keys })).length * 60_000).toBeLessThan(NATS_MESSAGE_BYTES);
  expect([...(await loadFold(store, address, lock)).inbox.keys()]).toEqual(keys);
  expect((await lookUpAll(store, address, keys)).map(({ key }) => key)).toEqual(keys);
});

test("a commit resent after Redis was killed and restarted is there once", async () => {
  const { store, redis, server } = await open();
  const request = (await writer(store, "a", 1)).next([woke("a")]);
  await store.commit(request);
  const closed = new Promise((resolve) => redis.once("close", resolve));
  server.child.kill("SIGKILL");
  await closed;
  await expect(store.commit(request)).rejects.toMatchObject({ code: "unavailable" });
  const ready = new Promise((resolve) => redis.once("ready", resolve));
  await server.restart();
  await ready;
  expect(await store.commit(request)).toBe("committed");
  expect(await recordsIn(store)).toEqual([woke("a")]);
});
