import { writeSync } from "node:fs";
import { defineAgent } from "dormouse-agents";

const never = () => new Promise(() => {});
/** Stacks are sampled, so a leak must last for some samples. */
const work = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
const fail = (): never => JSON.parse("{");

/** Each takes one line, which the test finds by its name. */
// biome-ignore format: a stack must point at the line that has the name
const FAULTS = {
  throws: () => { throw new RangeError("out of range"); },
  throwsInTimer: () => { setTimeout(() => { throw new Error("from a timer"); }); return never(); },
  throwsInTick: () => { process.nextTick(() => { throw new Error("from a tick"); }); return never(); },
  throwsInMicrotask: () => { queueMicrotask(() => { throw new Error("from a microtask"); }); return never(); },
  throwsInStep: (ctx) => ctx.step("parse", () => fail()),
  failsToFetch: async (_, url) => { await fetch(`${url}/held/reset`, { method: "POST" }); },
  rejectsUnhandled: () => { void Promise.reject(new Error("nobody caught it")); return never(); },
  exits: () => { try { process.exit(3); } catch { return never(); } },
  recurses: () => { const deeper = () => deeper() + 1; return deeper(); },
  loops: () => { for (;;); },
  loopsInMicrotasks: async () => { for (;;) await 0; },
  fillsHeap: () => { for (const kept = []; ; work()) kept.push(new Array(1e5).fill(0.5)); },
  fillsBuffers: () => { for (const kept = []; ; work()) kept.push(Buffer.alloc(1e6, 1)); },
  writesGarbage: () => { writeSync(3, "this is not a frame"); return never(); },
  writesHalfAFrame: () => { writeSync(3, new Uint8Array([0, 1, 0, 0])); return never(); },
  makesManyEffects: async (ctx) => { for (;;) await ctx.step("again", () => {}); },
  emitsTooMuch: (ctx) => { for (let i = 0; i < 9; i++) ctx.emit("bulk", "x".repeat(5e5)); return never(); },
  returnsTooMuch: () => "x".repeat(2e6),
  returnsAFunction: () => ({ callback() {} }),
  keepsTooMuch: (ctx) => { ctx.state.bulk = "x".repeat(3e6); },
};

export default defineAgent({
  name: "misbehaving",
  state: () => ({ served: 0 }),
  async onTask(ctx, { fault, url }: { fault?: string; url?: string }) {
    if (fault) return await FAULTS[fault](ctx, url);
    if (url) await fetch(url, { method: "POST" });
    return ++ctx.state.served;
  },
});
