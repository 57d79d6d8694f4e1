import { AsyncLocalStorage } from "node:async_hooks";
import type { Strand } from "./strand.ts";

const storage = new AsyncLocalStorage<Strand>();
const { run } = AsyncLocalStorage.prototype;

/** The turn, or step, that the running code belongs to. Turns of many sessions share the process. */
export const currentStrand = (): Strand | undefined => storage.getStore();

export const within = <Result>(strand: Strand, body: () => Result): Result => run.call(storage, strand, body) as Result;

/** Runs `body`, and all that follows from it, in no turn. */
export const outside = <Result>(body: () => Result): Result => run.call(storage, undefined, body) as Result;

/**
 * Before Node 24 every `AsyncLocalStorage` in use is kept for ever and slows each promise, and fresh modules
 * make new ones each turn. So each is switched off once no running turn uses it.
 */
export function releaseStoragesWithTurns(): void {
  const users = new WeakMap<AsyncLocalStorage<unknown>, Set<unknown>>();
  for (const method of ["run", "enterWith"] as const) {
    const original = AsyncLocalStorage.prototype[method] as (...args: unknown[]) => unknown;
    const tracked = function (this: AsyncLocalStorage<unknown>, ...args: unknown[]): unknown {
      const line = currentStrand()?.timeline;
      if (line && this !== storage && !users.get(this)?.has(line)) {
        const turns = users.get(this) ?? new Set();
        users.set(this, turns.add(line));
        line.onClose(() => {
          turns.delete(line);
          if (turns.size === 0) this.disable();
        });
      }
      return original.apply(this, args);
    };
    Object.assign(AsyncLocalStorage.prototype, { [method]: tracked });
  }
}
