import fc from "fast-check";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { WarmPool } from "./pool.ts";

const START_MS = 10;

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const pass = (ms) => vi.advanceTimersByTimeAsync(ms);

function makePool(sizes) {
  const world = { items: [], errors: [], attempts: 0, failing: false, stillborn: false };
  async function start() {
    world.attempts++;
    await new Promise((resolve) => setTimeout(resolve, START_MS));
    if (world.failing) throw new Error("no room");
    const item = { dead: false };
    item.exited = new Promise((resolve) => {
      item.destroy = () => {
        item.dead = true;
        resolve();
      };
    });
    if (world.stillborn) item.destroy();
    world.items.push(item);
    return item;
  }
  return { world, pool: new WarmPool({ ...sizes, start, onError: (error) => world.errors.push(error) }) };
}

test("fill waits for the first, and the rest start one at a time", async () => {
  const { pool } = makePool({ minIdle: 3, maxTotal: 5 });
  await Promise.all([pool.fill(), pass(START_MS)]);
  expect(pool.counts()).toEqual({ starting: 1, idle: 1, taken: 0 });
  await pass(100);
  await pool.take();
  await pass(100);
  expect(pool.counts()).toEqual({ starting: 0, idle: 3, taken: 1 });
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
  expect(pool.waiting).toBe(3);
  impatient.abort("b left");
  world.items[0].destroy();
  await pass(100);
  expect(served).toEqual(["a", "b left", "c"]);
});

test.each(["failing", "stillborn"])("%s starts reject takers, back off and recover", async (fault) => {
  const { pool, world } = makePool({ minIdle: 1, maxTotal: 2 });
  world[fault] = true;
  await Promise.all([expect(pool.fill()).rejects.toThrow(/no room|exited as it started/), pass(60_000)]);
  expect(world.attempts).toBeLessThan(15);
  expect(world.errors).toHaveLength(world.attempts);
  await Promise.all([expect(pool.take()).rejects.toThrow("Could not start a sandbox"), pass(500)]);
  world[fault] = false;
  await pass(20_000);
  expect(pool.counts().idle).toBe(1);
});

test("close rejects takers and ends taken and starting ones", async () => {
  const { pool, world } = makePool({ minIdle: 1, maxTotal: 2 });
  await Promise.all([pool.take(), pass(START_MS + 1)]);
  await Promise.all([expect(pool.take()).rejects.toThrow("closed"), pool.close(), pass(1000)]);
  expect(world.items.map(({ dead }) => dead)).toEqual([true, true]);
  await expect(pool.take()).rejects.toThrow("closed");
});

test("whatever happens, it keeps to its size, hands out no one twice or dead, and answers every taker", async () => {
  const steps = fc.array(fc.tuple(fc.constantFrom("take", "kill", "toggle"), fc.nat(30)), {
    minLength: 10,
    maxLength: 40,
  });
  const property = fc.asyncProperty(
    fc.nat(3),
    fc.integer({ min: 1, max: 4 }),
    steps,
    async (minIdle, maxTotal, steps) => {
      const { pool, world } = makePool({ minIdle, maxTotal });
      const alive = () => world.items.filter(({ dead }) => !dead);
      const handed = [];
      for (const [step, amount] of steps) {
        if (step === "take")
          pool.take().then(
            (item) => handed.push({ item, wasDead: item.dead }),
            () => {},
          );
        if (step === "kill") alive()[amount % maxTotal]?.destroy();
        if (step === "toggle") world.failing = !world.failing;
        await pass(amount);
        expect(alive().length + pool.counts().starting).toBeLessThanOrEqual(maxTotal);
      }
      for (let round = 0; round < steps.length && pool.waiting > 0; round++) {
        for (const { item } of handed) item.destroy();
        await pass(500);
      }
      expect(pool.waiting).toBe(0);
      expect(new Set(handed.map(({ item }) => item)).size).toBe(handed.length);
      expect(handed.filter(({ wasDead }) => wasDead)).toEqual([]);
      await Promise.all([pool.close(), pass(START_MS)]);
      expect(alive()).toEqual([]);
    },
  );
  await fc.assert(property, { seed: 1 });
});
