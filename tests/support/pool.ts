import { onTestFinished, vi } from "vitest";
import { WarmPool } from "../../libs/sandbox/pool.ts";

export const START_MS = 10;
export const SIZES = { minIdle: 0, maxTotal: 2, maxWaiting: 100, startTimeMs: 20_000, reapTimeMs: 300_000 };

export const pass = (ms) => vi.advanceTimersByTimeAsync(ms);
const after = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Makes stand-ins for sandboxes, with the faults that are switched on. Needs fake timers. */
export function makeWorld() {
  const world = {
    items: [],
    errors: [],
    signals: [],
    failing: false,
    stillborn: false,
    stuck: false,
    alive: () => world.items.filter(({ isDead }) => !isDead),
    async start(signal) {
      world.signals.push(signal);
      await after(world.stuck ? 2 * SIZES.startTimeMs : START_MS);
      if (world.failing) throw new Error("no room");
      const item = { isDead: false, paused: false, silent: false, pings: 0 };
      const setPaused = (paused) => async () => {
        await after(2);
        item.paused = paused;
      };
      Object.assign(item, { pause: setPaused(true), resume: setPaused(false) });
      item.ping = () =>
        new Promise((resolve) => ++item.pings && !item.silent && !item.paused && !item.isDead && resolve());
      item.exited = new Promise((resolve) => {
        item.destroy = () => {
          item.isDead = true;
          resolve();
        };
      });
      if (world.stillborn) item.destroy();
      world.items.push(item);
      return item;
    },
  };
  return world;
}

export function makePool(options) {
  const world = makeWorld();
  const pool = new WarmPool({ ...SIZES, start: world.start, onError: (error) => world.errors.push(error), ...options });
  onTestFinished(() => pool.close());
  const take = async (owner?, ms = 100) => (await Promise.all([pool.take(undefined, owner), pass(ms)]))[0];
  return { world, pool, take };
}
