import realTimers from "node:timers";
import realTimerPromises from "node:timers/promises";
import { promisify } from "node:util";
import type { Modules } from "./bundle.ts";
import { currentStrand, outside } from "./current.ts";
import { journaledFetch } from "./fetch.ts";
import { networkModules } from "./network.ts";
import { currentStep, type Owner } from "./owner.ts";

type Callback = (...args: unknown[]) => void;

/**
 * The globals and modules of a resource's own copy of the bundle. A pool opens its sockets and sets its timers while
 * some step is calling it, and they must not end with that step's turn.
 */
export function resourceScope(owner: Owner): { globals: object; modules: Modules } {
  const timer =
    (start: typeof realTimers.setTimeout | typeof realTimers.setInterval) =>
    (callback: Callback, delay?: number, ...args: unknown[]): NodeJS.Timeout => {
      const fire = (): void => (owner.closed ? realTimers.clearTimeout(handle) : owner.notify(() => callback(...args)));
      const handle = outside(() => start(fire, delay));
      return handle;
    };
  const immediate = (callback: Callback, ...args: unknown[]): NodeJS.Immediate =>
    outside(() => realTimers.setImmediate(() => owner.notify(() => callback(...args))));
  const timers = {
    ...realTimers,
    setTimeout: Object.assign(timer(realTimers.setTimeout), { [promisify.custom]: realTimerPromises.setTimeout }),
    setInterval: timer(realTimers.setInterval),
    setImmediate: Object.assign(immediate, { [promisify.custom]: realTimerPromises.setImmediate }),
  };
  const fetch: typeof journaledFetch = async (input, init) => {
    if (currentStrand()) return journaledFetch(input, init);
    throw new Error("a resource can use fetch only when a step calls it, because a request belongs to a turn");
  };
  const { setTimeout, setInterval, setImmediate, clearTimeout, clearInterval, clearImmediate } = timers;
  return {
    globals: { setTimeout, setInterval, setImmediate, clearTimeout, clearInterval, clearImmediate, fetch },
    modules: {
      ...networkModules(() => (currentStrand()?.inStep === false || currentStep()?.cutOff ? undefined : owner)),
      timers: () => timers,
      "timers/promises": () => realTimerPromises,
    },
  };
}
