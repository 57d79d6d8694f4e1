/** The program of a test's guest process: the real guest, on top of a clock that only its parent moves. */

import { AsyncResource, createHook } from "node:async_hooks";
import { createRequire } from "node:module";

interface Referenced {
  ref(): void;
  unref(): void;
}

let now = 0;
/** In the order in which they were set. */
const timers = new Set<{ due: number; fire: () => void }>();
const channels = [process.channel as Referenced];
const defer = setImmediate;

Date.now = () => now;
Object.assign(globalThis, {
  setTimeout(callback: () => void, delay = 0) {
    const timer = { due: now + delay, fire: AsyncResource.bind(callback) };
    timers.add(timer);
    return timer;
  },
  clearTimeout: (timer: never) => timers.delete(timer),
});

const pipeFinder = createHook({
  init(_id, type, _trigger, resource) {
    if (type === "PIPEWRAP") channels.push(resource as Referenced);
  },
}).enable();
createRequire(import.meta.url)("../../guest.cjs");
pipeFinder.disable();

// With its channels unreferenced, Node itself says when nothing is left to do, work in its thread pool included.
process.on("message", (time: number) => {
  now = time;
  for (const channel of channels) channel.unref();
});

process.on("beforeExit", () => {
  const [next] = [...timers].sort((a, b) => a.due - b.due);
  if (next && next.due <= now) {
    timers.delete(next);
    defer(next.fire);
  } else if (process.connected) {
    for (const channel of channels) channel.ref();
    process.send?.({ nextDue: next?.due });
  }
});
