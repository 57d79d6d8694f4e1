/** Merging changes how a journal is stored and nothing else, whatever it races with. */

import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { bytesOf, needsBlob, putBlob } from "../../../libs/journal/blobs.ts";
import { lookUpAll } from "../../../libs/journal/load.ts";
import { endOf, pack, unpackEntry, unpackSnapshot } from "../../../libs/journal/packing.ts";
import { partitionPrefix } from "../../../libs/platform/redis.ts";
import { merge } from "../../../services/state-store/merge.ts";
import { redisBlobs } from "../../../services/state-store/redis-blobs.ts";
import { redisBenches } from "./benches.ts";
import { ADDRESS as address, lockRequest, recordsIn, taskRecord, woke, writer } from "./writer.ts";

const open = redisBenches();
const ANSWER_BYTES = 512 * 1024;
const keyOf = (kind) => `${partitionPrefix(0)}${kind}:${address}`;

/** Takes the lock, commits an entry for each record, and lets go. */
async function visit(store, attempt, records, last = {}) {
  const { commit } = await writer(store, "a", attempt);
  for (const record of records.slice(0, -1)) await commit([record]);
  await commit(records.slice(-1), { release: true, ...last });
}

async function entriesAfter(store, after) {
  const { head, entries } = await store.read({ address, after });
  expect(Buffer.concat(entries).length).toBeLessThan(ANSWER_BYTES);
  const unpacked = entries.map(unpackEntry);
  return after >= head ? [] : [...unpacked, ...(await entriesAfter(store, endOf(unpacked.at(-1))))];
}

test("after each step of a merge, every position reads and every task is found as before", async () => {
  const { store, scripts, redis, claim } = await open();
  // Some are stored as LZ4, and one is larger than a segment.
  const sizes = [10, 60_000, 3000, 300_000, 10, 100_000, 100_000, 100_000, 20_000, 10];
  const tasks = sizes.map((size, n) =>
    taskRecord("accepted", `k${n}`, { input: Buffer.alloc(size, randomBytes(2000)) }),
  );
  const { next } = await writer(store, "a", 1);
  for (const [n, task] of tasks.entries())
    await store.commit(next([woke("a"), task], { release: n === 9 || undefined }));
  const everything = async () => ({
    reads: await Promise.all(Array.from({ length: 21 }, (_, after) => entriesAfter(store, after))),
    found: await lookUpAll(store, address, ["unknown", ...tasks.map(({ key }) => key).reverse()]),
  });
  const before = await everything();
  expect(before.found).toHaveLength(11);
  for (let step = await claim(); step; step = await claim()) {
    expect(await merge(scripts, step)).toBe(true);
    expect(Buffer.compare(pack(await everything()), pack(before))).toBe(0);
  }
  expect(await redis.exists(keyOf("journal"))).toBe(0);
  expect(await redis.zcard(keyOf("segments"))).toBe(4);
});

test("a session that is held is merged once it can fill a segment", async () => {
  const { store, redis, mergeAll } = await open();
  const { commit } = await writer(store, "a", 1);
  const segmentsAfter = async (count) => {
    for (let n = 0; n < count; n++) await commit([{ type: "changed", data: randomBytes(100_000) }]);
    await mergeAll();
    return redis.zcard(keyOf("segments"));
  };
  expect([await segmentsAfter(2), await segmentsAfter(1), await segmentsAfter(2)]).toEqual([0, 1, 2]);
});

test("short visits share a segment, but not across a snapshot, and a wake gets what follows that", async () => {
  const { store, redis, mergeAll } = await open();
  for (let n = 1; n <= 4; n++) {
    await visit(store, n, [woke(`${n}`)], n === 2 && { snapshot: { position: 2, data: Buffer.from("two") } });
    await mergeAll();
  }
  expect((await redis.zrange(keyOf("segments"), 0, "-1", "WITHSCORES")).filter((_, n) => n % 2)).toEqual(["2", "4"]);
  await visit(store, 5, [woke("5")]);
  const { entries } = await store.lock(lockRequest("a", 6));
  expect(entries.flatMap((entry) => unpackEntry(entry).records)).toEqual(["3", "4", "5"].map(woke));
});

test("a merge that is overtaken by a commit keeps it, and one that is repeated or late changes nothing", async () => {
  const { store, scripts, claim } = await open();
  await visit(store, 1, [woke("1"), woke("2")]);
  const early = await claim();
  await visit(store, 2, [woke("3")]);
  const late = await claim();
  const outcomes = [await merge(scripts, early), await merge(scripts, early), await merge(scripts, late)];
  expect(outcomes).toEqual([true, false, false]);
  expect(await recordsIn(store)).toEqual(["1", "2", "3"].map(woke));
});

test("a merge brings back nothing that was erased, and an erase leaves no segment", async () => {
  const { store, scripts, claim, erase, mergeAll } = await open();
  await visit(store, 1, [taskRecord("accepted", "old")]);
  await mergeAll();
  await visit(store, 2, [woke("old")]);
  const step = await claim();
  await erase(address);
  await visit(store, 3, [woke("new")]);
  expect(await merge(scripts, step)).toBe(false);
  await mergeAll();
  expect(await recordsIn(store)).toEqual([woke("new")]);
  expect(await store.lookUp({ address, keys: ["old"] })).toEqual(["deleted"]);
});

test("a merge does not put lost entries in the place of a promoted replica's own", async () => {
  const { store, scripts, claim, replicate } = await open();
  const promote = await replicate();
  await visit(store, 1, [woke("lost")]);
  const step = await claim();
  await promote();
  await visit(store, 2, [woke("kept")]);
  expect(await merge(scripts, step)).toBe(false);
  expect(await recordsIn(store)).toEqual([woke("kept")]);
});

test("an entry stays loose while the outbox points to it", async () => {
  const { store, scripts, redis, claim } = await open();
  await visit(store, 1, [{ type: "fired", timer: 1 }, taskRecord("ended", "k")]);
  const step = async () => merge(scripts, await claim(0, { keepOutbox: true }));
  expect([await step(), await step()]).toEqual([true, false]);
  expect(await redis.zrange(`${partitionPrefix(0)}outbox`, 0, "-1")).toEqual([`${address} 2`]);
  const [, [entry]] = await scripts.onOwner("read", address, 1, 1);
  expect(unpackEntry(entry).records).toEqual([taskRecord("ended", "k")]);
});

test("a merge whose state-store or Redis is killed is finished by the next", async () => {
  const { store, scripts, redis, server, claim, mergeAll } = await open();
  const records = Array.from({ length: 9 }, () => ({ type: "changed", data: randomBytes(100_000) }));
  await visit(store, 1, records);
  await claim();
  expect(await merge(scripts, await claim())).toBe(true);
  const cut = merge(scripts, await claim()).catch(() => {});
  // Not `once`, which rejects if the connection is reset first.
  const closed = new Promise((resolve) => redis.once("close", resolve));
  server.child.kill("SIGKILL");
  await Promise.all([cut, closed]);
  const ready = new Promise((resolve) => redis.once("ready", resolve));
  await server.restart();
  await ready;
  await mergeAll();
  expect(await redis.exists(keyOf("journal"))).toBe(0);
  const read = (await entriesAfter(store, 0)).flatMap((entry) => entry.records);
  expect(Buffer.compare(pack({ records: read }), pack({ records }))).toBe(0);
});

/** A session whose snapshot has one text twice, and the claim that would shrink it. */
async function withSnapshot(textBytes) {
  const bench = await open();
  const blobs = redisBlobs(bench.scripts, () => false);
  const text = Buffer.from(randomBytes(textBytes / 2).toString("hex"));
  const packed = pack({ position: 1, state: [text], requests: [["route", text]] });
  const data = needsBlob(packed) ? await putBlob(blobs, address, packed) : packed;
  await visit(bench.store, 1, [woke("a")], { snapshot: { position: 1, data } });
  await merge(bench.scripts, await bench.claim());
  return { ...bench, blobs, packed, data, step: await bench.claim() };
}

test.for([100_000, 700_000])(
  "a snapshot of %i bytes twice shrinks, while the old one can still be read",
  async (size) => {
    const { store, scripts, blobs, packed, data, step, claim } = await withSnapshot(size);
    expect([await merge(scripts, step), await merge(scripts, step), await claim()]).toEqual([true, false, null]);
    const shrunk = await bytesOf(blobs, address, (await store.lock(lockRequest("a", 2))).snapshot);
    expect(shrunk.length).toBeLessThan(size * 0.6);
    expect(Buffer.compare(pack(unpackSnapshot(shrunk)), packed)).toBe(0);
    expect(Buffer.compare(await bytesOf(blobs, address, data), packed)).toBe(0);
  },
);

test("shrinking a snapshot does not undo a later one", async () => {
  const { store, scripts, step } = await withSnapshot(100_000);
  await visit(store, 2, [woke("a")], { snapshot: { position: 2, data: Buffer.from("later") } });
  expect(await merge(scripts, step)).toBe(false);
  expect(String((await store.lock(lockRequest("a", 3))).snapshot)).toBe("later");
});
