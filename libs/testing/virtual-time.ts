import { clearTimeout, setTimeout } from "node:timers";
import { setImmediate } from "node:timers/promises";
import type { GuestProcess } from "./guest-process.ts";

/** How long, in real time, a handler may be silent before `advanceTo` takes it for one that the test is holding. */
const PATIENCE_MS = 1000;
/** Timers that repeat would otherwise keep a task that waits for ever from being noticed. */
const MAX_JUMPS = 10_000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

interface Action {
  at: number;
  order: number;
  /** The next action waits for a promise that it gives. */
  run: () => unknown;
}

/**
 * A test's time. Actions run one at a time, each once the guests have done all that they can,
 * so a test goes the same way however fast the machine is.
 */
export class VirtualTime {
  now: number;
  readonly #guests: GuestProcess[];
  /** Earliest first. */
  readonly #actions: Action[] = [];
  /** Requests whose handlers are working in real time. */
  readonly #working = new Set<object>();
  /** Those of them that have outlasted the patience since they last did anything. */
  readonly #held = new Set<object>();
  readonly #watchers = new Set<() => void>();
  #changes = 0;
  #settling: Promise<void> | undefined;

  constructor(now: number, guests: GuestProcess[]) {
    this.now = now;
    this.#guests = guests;
  }

  /** Gives a function that takes the action back. `order` decides between actions of the same time. */
  at(at: number, run: () => unknown, order = 0): () => void {
    const action = { at, order, run };
    const before = this.#actions.findLastIndex((other) => (other.at - at || other.order - order) <= 0);
    this.#actions.splice(before + 1, 0, action);
    this.#changed();
    // A guest's failure lasts, so the test's next call hears of it.
    if (at <= this.now) this.settle().catch(() => {});
    return () => {
      const index = this.#actions.indexOf(action);
      if (index >= 0) this.#actions.splice(index, 1);
    };
  }

  setWorking(request: object, isWorking: boolean): void {
    if (isWorking) this.#working.add(request);
    else this.#working.delete(request);
    this.#held.delete(request);
    this.#changed();
  }

  /** Does all that is due, without waiting for handlers. */
  settle(): Promise<void> {
    this.#settling ??= this.#runDue();
    return this.#settling;
  }

  async advanceTo(target: number): Promise<void> {
    for (;;) {
      await this.settle();
      if (!(await this.#staysQuiet(this.#working.size > this.#held.size ? PATIENCE_MS : 0))) continue;
      for (const request of this.#working) this.#held.add(request);
      if (this.now >= target) return;
      this.#jump(Math.min(target, this.#nextDue));
    }
  }

  /** Jumps from timer to timer, but no faster than real time while a handler is working. Gives whether it got there. */
  async advanceUntil(isDone: () => boolean): Promise<boolean> {
    for (let jumps = 0; jumps < MAX_JUMPS; ) {
      await this.settle();
      if (isDone()) return true;
      const next = this.#nextDue;
      if (!(await this.#staysQuiet(this.#working.size > 0 ? next - this.now : 0))) continue;
      if (!Number.isFinite(next)) break;
      this.#jump(next);
      jumps++;
    }
    return false;
  }

  get #nextDue(): number {
    return Math.min(this.#actions[0]?.at ?? Number.POSITIVE_INFINITY, ...this.#guests.map(({ nextDue }) => nextDue));
  }

  async #runDue(): Promise<void> {
    for (;;) {
      const { now } = this;
      await Promise.all(this.#guests.map((guest) => guest.settle(now)));
      const [action] = this.#actions;
      if (!action || action.at > now) break;
      this.#actions.shift();
      await action.run();
      // A handler that the action has woken gets as far as it can too.
      await setImmediate();
    }
    this.#settling = undefined;
  }

  async #staysQuiet(realMs: number): Promise<boolean> {
    const changes = this.#changes;
    if (realMs > 0 && !this.#settling) {
      await new Promise<void>((resolve) => {
        const stop = (): void => {
          clearTimeout(timer);
          this.#watchers.delete(stop);
          resolve();
        };
        const timer = setTimeout(stop, Math.min(realMs, LONGEST_TIMER_MS));
        this.#watchers.add(stop);
      });
    }
    return changes === this.#changes && !this.#settling;
  }

  /** Another caller may have jumped first. */
  #jump(time: number): void {
    if (this.#settling) return;
    this.now = Math.max(this.now, time);
    this.#changed();
  }

  #changed(): void {
    this.#changes++;
    for (const watcher of this.#watchers) watcher();
  }
}
