import fc from "fast-check";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { makePool, pass } from "../../tests/support/pool.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const step = fc.record({
  action: fc.constantFrom(
    "take",
    "take",
    "take",
    "park",
    "park",
    "offer",
    "abort",
    "kill",
    "silence",
    "toggle",
    "drain",
  ),
  who: fc.nat(5),
  ms: fc.oneof(fc.nat(30), fc.constantFrom(0, 1251, 4000)),
});
const scenario = fc.record({
  minIdle: fc.nat(3),
  maxTotal: fc.integer({ min: 1, max: 4 }),
  steps: fc.array(step, { minLength: 10, maxLength: 50 }),
});

async function play({ minIdle, maxTotal, steps }) {
  const { pool, world } = makePool({ minIdle, maxTotal, reapTimeMs: 6000, onEmpty() {} });
  const ownerOf = new Map();
  const holding = new Map();
  const waiting = new Map();
  const faults = [];
  let lastFreshTicket = -1;

  function take(owner, ticket) {
    if (holding.has(owner) || waiting.has(owner)) return;
    const hadOne = [...ownerOf].some(([item, other]) => other === owner && !item.isDead);
    const leave = new AbortController();
    waiting.set(owner, leave);
    const got = (item) => {
      if (item.isDead || item.paused) faults.push("got one that is not running");
      if ((ownerOf.get(item) ?? owner) !== owner) faults.push("got another's");
      // An owner whose own did not wake joins the queue late.
      if (!hadOne && ticket < lastFreshTicket) faults.push("was overtaken");
      if (!ownerOf.has(item)) lastFreshTicket = Math.max(lastFreshTicket, ticket);
      ownerOf.set(item, owner);
      holding.set(owner, item);
    };
    const settled = pool.take(leave.signal, owner).then(got, () => {});
    void settled.then(() => waiting.delete(owner));
  }
  function park(owner) {
    if (holding.has(owner)) pool.park(holding.get(owner), owner);
    return holding.delete(owner);
  }
  const offer = (owner) => holding.has(owner) && pool.offer(holding.get(owner), () => park(owner));

  for (const [ticket, { action, who, ms }] of steps.entries()) {
    const [owner, victim] = [`owner-${who}`, world.alive()[who % maxTotal]];
    if (action === "take") take(owner, ticket);
    if (action === "park") park(owner);
    if (action === "offer") offer(owner);
    if (action === "abort") waiting.get(owner)?.abort();
    if (action === "kill") victim?.destroy();
    if (action === "silence" && victim) victim.silent = true;
    if (action === "toggle") world.failing = !world.failing;
    if (action === "drain") pool.drain();
    await pass(ms);
    const { starting, idle, taken, parked } = pool.counts();
    expect(world.alive().length + starting).toBeLessThanOrEqual(maxTotal);
    expect(idle + taken + parked).toBe(world.alive().length);
  }

  // Healed, and with every owner willing, nobody is left waiting.
  world.failing = false;
  for (let round = 0; round < 20 && waiting.size > 0; round++) {
    for (const owner of holding.keys()) offer(owner);
    await pass(1000);
  }
  expect([[...waiting.keys()], faults]).toEqual([[], []]);
  for (const owner of holding.keys()) park(owner);
  await pass(7000);
  expect(world.alive()).toEqual([]);
  await pool.close();
  await pass(100);
  expect(vi.getTimerCount()).toBe(0);
}

test("whatever happens, owners share none, the totals hold, takers are served in order, and nothing is left", async () => {
  await fc.assert(fc.asyncProperty(scenario, play), { seed: 1, numRuns: 150 });
});
