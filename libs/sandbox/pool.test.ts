import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { makePool, pass, SIZES, START_MS } from "../../tests/support/pool.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

test("fill waits for the first, the rest start one at a time, and a taker is left in peace for a moment", async () => {
  const { pool, take } = makePool({ minIdle: 3, maxTotal: 5 });
  await Promise.all([pool.fill(), pass(START_MS + 2)]);
  expect(pool.counts()).toMatchObject({ starting: 1, idle: 1 });
  await pass(100);
  await take(undefined, 150);
  expect(pool.counts()).toMatchObject({ starting: 0, idle: 2, taken: 1 });
  await pass(100);
  expect(pool.counts()).toMatchObject({ starting: 0, idle: 3, taken: 1 });
  // With one spare left, the moment is a short one.
  await take(undefined, 5);
  await take(undefined, 20);
  expect(pool.counts()).toMatchObject({ starting: 0, idle: 1, taken: 3 });
  await pass(100);
  expect(pool.counts()).toMatchObject({ idle: 2, taken: 3 });
});

test("a full pool serves takers in order as others exit, and skips one who gave up", async () => {
  const { pool, world } = makePool({ minIdle: 0, maxTotal: 1 });
  const served = [];
  const impatient = new AbortController();
  for (const name of ["a", "b", "c", "d"])
    pool.take(name === "b" ? impatient.signal : undefined).then(
      () => served.push(name),
      (reason) => served.push(reason),
    );
  await pass(100);
  expect(pool.counts().waiting).toBe(3);
  impatient.abort("b left");
  world.items[0].destroy();
  await pass(100);
  expect(served).toEqual(["a", "b left", "c"]);
});

test.each(["failing", "stillborn"])("%s starts reject takers, back off and recover", async (fault) => {
  const { pool, world } = makePool({ minIdle: 1, maxTotal: 2 });
  world[fault] = true;
  await Promise.all([expect(pool.fill()).rejects.toThrow(/no room|exited as it started/), pass(60_000)]);
  expect(world.signals.length).toBeLessThan(15);
  expect(world.errors).toHaveLength(world.signals.length);
  await Promise.all([expect(pool.take()).rejects.toThrow("Could not start a sandbox"), pass(500)]);
  world[fault] = false;
  await pass(20_000);
  expect(pool.counts().idle).toBe(1);
});

test("a full queue refuses at once", async () => {
  const { pool, take } = makePool({ maxTotal: 1, maxWaiting: 1 });
  await take();
  pool.take().catch(() => {});
  await expect(pool.take()).rejects.toThrow("already waiting");
});

test("a stuck start is aborted and replaced, and what it brings late is destroyed", async () => {
  const { pool, world } = makePool({ maxTotal: 1 });
  world.stuck = true;
  const taken = pool.take();
  await pass(100);
  world.stuck = false;
  await pass(2 * SIZES.startTimeMs);
  expect(world.signals.map(({ aborted }) => aborted)).toEqual([true, false]);
  expect(world.errors[0].message).toContain("sandbox.startTime");
  expect([world.items.length, world.alive()]).toEqual([2, [await taken]]);
});

test("an idle one that does not answer is destroyed, not handed out", async () => {
  const { pool, world, take } = makePool({ minIdle: 2 });
  await Promise.all([pool.fill(), pass(100)]);
  world.items[0].silent = true;
  expect(await take("a", 5000)).toBe(world.items[1]);
  expect(world.items[0].isDead).toBe(true);
});

test("a parked one is paused after a second, goes back to its owner alone, and is reaped", async () => {
  const { pool, take } = makePool({});
  const own = await take("a");
  pool.park(own, "a");
  expect([await pool.take(undefined, "a"), own.pings]).toEqual([own, 0]);
  pool.park(own, "a");
  await pass(1300);
  expect(own.paused).toBe(true);
  expect(await take("b")).not.toBe(own);
  expect(await take("a")).toBe(own);
  expect(own.paused).toBe(false);
  pool.park(own, "a");
  await pass(SIZES.reapTimeMs - 500);
  expect(own.isDead).toBe(false);
  await pass(1000);
  expect(own.isDead).toBe(true);
});

test("one that does not wake, or is parked under another's key, is destroyed", async () => {
  const { pool, take } = makePool({});
  const [asleep, stolen] = [await take("a"), await take("b")];
  pool.park(asleep, "a");
  pool.park(stolen, "c");
  await pass(1300);
  asleep.silent = true;
  expect(await take("a", 5000)).not.toBe(asleep);
  expect([asleep.isDead, stolen.isDead]).toEqual([true, true]);
});

test("an owner does not get back one that is dying", async () => {
  const { pool, take } = makePool({});
  const own = await take("a");
  pool.park(own, "a");
  own.destroy();
  expect(await take("a")).not.toBe(own);
});

test("takers get the places of the parked, least recently used first, and only then are owners asked", async () => {
  const { pool, take } = makePool({ maxTotal: 5 });
  const held = {};
  const asked = [];
  for (const owner of "abcde") held[owner] = await take(owner);
  pool.park(held.b, "b");
  pool.park(held.a, "a");
  pool.offer(held.d, () => !asked.push("d"));
  pool.offer(held.e, () => asked.push("e") > 0)();
  pool.offer(held.c, () => asked.push("c") > 0);
  await take();
  expect([held.a.isDead, held.b.isDead]).toEqual([false, true]);
  await take();
  expect([held.a.isDead, asked]).toEqual([true, []]);
  const last = pool.take();
  await pass(1000);
  expect([asked, held.c.isDead]).toEqual([["d", "c"], false]);
  pool.park(held.c, "c");
  await Promise.all([last, pass(100)]);
  expect(held.c.isDead).toBe(true);
});

test("an owner that breaks its word holds up nobody for long", async () => {
  const { pool, take } = makePool({});
  const [liar, honest] = [await take(), await take()];
  pool.offer(liar, () => true);
  pool.offer(honest, () => !honest.destroy());
  await take(undefined, 6000);
  expect([liar.isDead, honest.isDead]).toEqual([false, true]);
});

test("parked ones leave room for the spares", async () => {
  const { pool, take } = makePool({ minIdle: 2, maxTotal: 6 });
  for (const owner of "abcdefgh") pool.park(await take(owner), owner);
  await pass(1000);
  expect(pool.counts()).toMatchObject({ idle: 2, parked: 4 });
});

test("a pool that nobody uses empties, unless it is kept", async () => {
  const onEmpty = vi.fn();
  const [passing, kept] = [makePool({ minIdle: 2, onEmpty }), makePool({ minIdle: 2 })];
  await Promise.all([passing.pool.fill(), kept.pool.fill(), pass(SIZES.reapTimeMs - 500)]);
  expect([passing.world.alive().length, onEmpty.mock.calls.length]).toEqual([2, 0]);
  await pass(1500);
  expect([passing.world.alive().length, kept.world.alive().length, kept.world.items.length]).toEqual([0, 2, 2]);
  expect(onEmpty).toHaveBeenCalled();
});

test("close rejects takers and ends taken and starting ones", async () => {
  const { pool, world, take } = makePool({ minIdle: 1 });
  await take(undefined, START_MS + 2);
  const waiting = expect(pool.take()).rejects.toThrow("closed");
  await pass(2);
  await Promise.all([waiting, pool.close(), pass(1000)]);
  expect(world.items.map(({ isDead }) => isDead)).toEqual([true, true]);
  await expect(pool.take()).rejects.toThrow("closed");
});
