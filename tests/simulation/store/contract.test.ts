import { beforeEach, describe, expect, test } from "vitest";
import { unpackEntry } from "../../../libs/journal/packing.ts";
import { archiving, modelBench, redisBenches } from "./benches.ts";
import { ADDRESS as address, lockRequest, recordsIn, taskRecord, woke, writer } from "./writer.ts";

const redisBench = redisBenches();

describe.each([
  ["the model", modelBench],
  ["the Lua scripts", redisBench],
  ["the Lua scripts, archiving before each call", async () => archiving(await redisBench())],
])("%s", (_, open) => {
  let bench: Awaited<ReturnType<typeof open>>;
  let store: typeof bench.store;
  const survey = async () => {
    const { holders, unplaced } = await store.survey({ partition: 0 });
    return { holders, unplaced };
  };
  const evict = (node, lease = 1) => store.evict({ partition: 0, lease, node });
  beforeEach(async () => {
    bench = await open();
    store = bench.store;
    await bench.setLease(0, 1);
  });

  test("a session has one holder, and the next finds what the last one left", async () => {
    expect(await store.lock(lockRequest("a", 1, { create: false }))).toEqual({ refused: "absent" });
    const a = await writer(store, "a", 2);
    expect(a.lock).toEqual({ epoch: 1, newestStamp: -1, allNew: true, origin: 0, head: 0, entries: [] });
    expect(await store.lock(lockRequest("b", 1))).toEqual({ heldBy: "a" });
    await a.commit([taskRecord("accepted", "k")], { newestStamp: 2 ** 48 - 1, release: true });
    const lock = await store.lock(lockRequest("b", 2, { create: false, keys: ["other", "k"] }));
    expect(lock).toMatchObject({ epoch: 2, head: 1, newestStamp: 2 ** 48 - 1, allNew: false });
  });

  test("a lock gives the snapshot and only the entries that reach past it", async () => {
    const a = await writer(store, "a", 1);
    await a.commit([woke("1"), woke("2")]);
    await a.commit([woke("3"), woke("4")], { snapshot: { position: 3, data: Buffer.from("three") } });
    const { snapshot, entries } = await store.lock(lockRequest("a", 2));
    expect(String(snapshot)).toBe("three");
    expect(entries.map((entry) => unpackEntry(entry).after)).toEqual([2]);
  });

  test("a look-up gives each task's latest record", async () => {
    const a = await writer(store, "a", 1);
    await a.commit([taskRecord("accepted", "x"), taskRecord("accepted", "y")]);
    await a.commit([taskRecord("started", "x"), taskRecord("ended", "x")]);
    const found = await store.lookUp({ address, keys: ["x", "z", "y"] });
    expect(found).toEqual([taskRecord("ended", "x"), null, taskRecord("accepted", "y")]);
  });

  test("of two holders of one epoch, only the one that the promoted replica knows can commit", async () => {
    const promote = await bench.replicate();
    const a = await writer(store, "a", 1);
    await promote();
    const promoteAgain = await bench.replicate();
    const b = await writer(store, "b", 1);
    expect(b.lock.epoch).toBe(a.lock.epoch);
    expect(await a.commit([woke("a")])).toBe("fenced");
    await promoteAgain();
    const laterB = await writer(store, "b", 2);
    expect(laterB.lock.epoch).toBe(b.lock.epoch);
    expect(await b.commit([woke("b")])).toBe("fenced");
    expect(await laterB.commit([woke("later b")])).toBe("committed");
    expect(await recordsIn(store)).toEqual([woke("later b")]);
  });

  test("a holder that is ahead of a promoted replica is fenced, and its session is placed again", async () => {
    const a = await writer(store, "a", 1);
    await a.commit([taskRecord("accepted", "k")], { unfinished: 1 });
    const promote = await bench.replicate();
    await a.commit([taskRecord("started", "k")], { unfinished: 1 });
    await promote();
    expect(await a.commit([taskRecord("ended", "k")])).toBe("fenced");
    expect(await recordsIn(store)).toEqual([taskRecord("accepted", "k")]);
    expect(await survey()).toEqual({ holders: [], unplaced: [address] });
  });

  test("a resent lock or commit gets the same answer and adds nothing", async () => {
    const a = await writer(store, "a", 1);
    expect(await store.lock(lockRequest("a", 1))).toEqual(a.lock);
    for (const request of [a.next([woke("1")]), a.next([]), a.next([woke("2")], { release: true })]) {
      expect([await store.commit(request), await store.commit(request)]).toEqual(["committed", "committed"]);
    }
    expect(await recordsIn(store)).toEqual([woke("1"), woke("2")]);
  });

  test("a commit at an earlier position is fenced, and leaves the holder be", async () => {
    const a = await writer(store, "a", 1);
    const delayed = a.next([woke("1")]);
    await store.commit(delayed);
    await a.commit([woke("2")]);
    expect(await store.commit(delayed)).toBe("fenced");
    expect(await a.commit([woke("x"), woke("y")], { after: 1 })).toBe("fenced");
    expect(await a.commit([woke("3")], { after: 2 })).toBe("committed");
    expect(await recordsIn(store)).toEqual([woke("1"), woke("2"), woke("3")]);
  });

  test("a lock that was given up commits nothing more, not even an empty entry", async () => {
    const a = await writer(store, "a", 1);
    await a.commit([woke("a")], { release: true });
    expect([await a.commit([]), await a.commit([woke("a")])]).toEqual(["fenced", "fenced"]);
  });

  test("a delayed lock neither voids a later one nor takes back one that was given up", async () => {
    const a = await writer(store, "a", 2);
    expect(await store.lock(lockRequest("a", 1))).toEqual({ refused: "stale" });
    expect(await a.commit([woke("a")], { release: true })).toBe("committed");
    expect(await store.lock(lockRequest("a", 2))).toEqual({ refused: "stale" });
    expect(await survey()).toEqual({ holders: [], unplaced: [] });
  });

  test("eviction fences a node; its unfinished sessions are unplaced until their next first commit", async () => {
    const busy = await writer(store, "a", 1);
    const idle = await writer(store, "a", 2, "acme.support.czI");
    const other = await writer(store, "b", 1, "acme.support.czM");
    await busy.commit([taskRecord("accepted", "k")], { unfinished: 1 });
    await idle.commit([woke("a")]);
    expect(await evict("a")).toBe(0);
    expect(await Promise.all([busy, idle, other].map((it) => it.commit([])))).toEqual([
      "fenced",
      "fenced",
      "committed",
    ]);
    const next = await writer(store, "b", 2);
    expect(await survey()).toEqual({ holders: ["b"], unplaced: [address] });
    await next.commit([woke("b")], { unfinished: 1 });
    expect(await survey()).toEqual({ holders: ["b"], unplaced: [] });
  });

  test("a session that is let go while it waits needs no node until it is due, and is then given once", async () => {
    const a = await writer(store, "a", 1);
    await a.commit([taskRecord("accepted", "k")], { unfinished: 1, wakeAt: 1 });
    await a.commit([taskRecord("paused", "k")], { unfinished: 1, asleep: true, release: true });
    const surveys = await Promise.all([store.survey({ partition: 0 }), store.survey({ partition: 0 })]);
    expect(surveys).toMatchObject([{ unplaced: [], due: [address] }, { due: [] }]);
    expect(await bench.erase(address)).toBe("busy");
  });

  test("tokens count once, though their commit is resent and their session erased", async () => {
    const request = (await writer(store, "a", 1)).next([{ type: "spent", usage: { model: "m", input: 7, output: 2 } }]);
    await store.commit(request);
    await store.commit(request);
    await bench.erase(address);
    expect([await bench.tenantTokens("acme"), await bench.tenantTokens("other")]).toEqual([9, 0]);
  });

  test("an old lease evicts nobody", async () => {
    const a = await writer(store, "a", 1);
    await bench.setLease(0, 2);
    expect(await evict("a", 1)).toBe(-1);
    expect(await a.commit([woke("a")])).toBe("committed");
  });

  test("erasing and making a session anew revives no old writer, task or position", async () => {
    const old = await writer(store, "a", 1);
    await old.commit([taskRecord("accepted", "k")], { unfinished: 1 });
    expect(await bench.erase(address)).toBe("busy");
    await old.commit([taskRecord("ended", "k")], { snapshot: { position: 2, data: Buffer.from("secret") } });
    const late = old.next([woke("old")]);
    expect([await bench.erase(address), await bench.erase(address)]).toEqual(["erased", "absent"]);
    expect(await store.commit(late)).toBe("fenced");
    expect(await store.lock(lockRequest("a", 1))).toEqual({ refused: "stale" });

    const fresh = await writer(store, "a", 2);
    expect(fresh.lock).toEqual({ epoch: 3, newestStamp: -1, allNew: true, origin: 2, head: 2, entries: [] });
    expect(await store.commit(late)).toBe("fenced");
    await fresh.commit([woke("fresh")]);
    expect(await recordsIn(store)).toEqual([woke("fresh")]);
    expect(await store.lookUp({ address, keys: ["k"] })).toEqual(["deleted"]);
  });
});
