import { AsyncResource } from "node:async_hooks";
import { promisify } from "node:util";
import { currentStrand } from "./current.ts";
import { taskErrorOf } from "./errors.ts";
import { real } from "./real.ts";
import type { Strand } from "./strand.ts";

const MAX_DELAY_MS = 2 ** 31 - 1;

type Callback = (...args: unknown[]) => void;

const byNumber = new Map<number, Timer>();
let lastNumber = 0;

/** A timer that ends with its turn. Outside steps its firings are records, so a replay never waits for one. */
class Timer {
  readonly #strand: Strand;
  readonly #callback: () => void;
  /** Undefined for an immediate. */
  readonly #delay: number | undefined;
  readonly #repeats: boolean;
  /** Tells the latest setting of the timer from those that were cleared or refreshed. */
  #setting: object | undefined;
  #handle: NodeJS.Timeout | undefined;
  #forget: (() => void) | undefined;
  #number: number | undefined;
  #cleared = false;

  constructor(strand: Strand, callback: () => void, delay: number | undefined, repeats: boolean) {
    this.#strand = strand;
    // Agents' own AsyncLocalStorage must reach the callback in a replay too.
    this.#callback = AsyncResource.bind(callback);
    this.#delay = delay;
    this.#repeats = repeats;
    this.refresh();
  }

  refresh(): this {
    const { timeline, inStep } = this.#strand;
    if (this.#cleared || timeline.closed) return this;
    this.#stop();
    const setting = {};
    this.#setting = setting;
    this.#forget = timeline.onClose(() => this.close());
    const timer = inStep ? 0 : ++timeline.timerCount;
    const delay = this.#delay;
    const ifCurrent = (action: () => void) => (): void => {
      if (this.#setting === setting) action();
    };
    const fireLive = ifCurrent(() => {
      if (!inStep) timeline.record({ type: "fired", timer });
      this.#fire();
    });
    timeline.expect(
      { type: "fired", timer },
      ifCurrent(() => this.#fire()),
    );
    if (delay === undefined) {
      timeline.whenLive(ifCurrent(() => timeline.later(fireLive)));
    } else {
      // A step only runs live, so it need not read the clock.
      const due = inStep ? 0 : this.#strand.now() + delay;
      if (!inStep) timeline.timers.set(this, due);
      timeline.startTimer(delay, due, (left) => {
        if (this.#setting === setting) this.#handle = real.setTimeout(fireLive, left);
      });
    }
    return this;
  }

  close(): this {
    this.#cleared = true;
    this.#stop();
    return this;
  }

  // Nothing keeps a turn alive but its handler, so references mean nothing here.
  ref(): this {
    return this;
  }

  unref(): this {
    return this;
  }

  hasRef(): boolean {
    return true;
  }

  [Symbol.toPrimitive](): number {
    this.#number ??= ++lastNumber;
    if (this.#setting) byNumber.set(this.#number, this);
    return this.#number;
  }

  #stop(): void {
    this.#setting = undefined;
    real.clearTimeout(this.#handle);
    this.#strand.timeline.timers.delete(this);
    this.#forget?.();
    if (this.#number !== undefined && (this.#cleared || !this.#repeats)) byNumber.delete(this.#number);
  }

  #fire(): void {
    if (this.#repeats) this.refresh();
    else this.#stop();
    try {
      this.#callback();
    } catch (error) {
      this.#strand.timeline.fail(taskErrorOf(error));
    }
  }
}

function start(callback: Callback, delay: number | undefined, args: unknown[], repeats: boolean): unknown {
  if (typeof callback !== "function") throw new TypeError("a timer's callback must be a function");
  const strand = currentStrand();
  const call = (): void => callback(...args);
  if (strand) return new Timer(strand, call, delay, repeats);
  return (repeats ? real.setInterval : real.setTimeout)(call, delay);
}

const delayOf = (value: unknown): number =>
  Number(value) >= 1 && Number(value) <= MAX_DELAY_MS ? Math.trunc(Number(value)) : 1;

function clear(handle: unknown): void {
  const timer = typeof handle === "object" ? handle : byNumber.get(Number(handle));
  if (timer instanceof Timer) timer.close();
  else if (timer) real.clearTimeout(timer as NodeJS.Timeout);
}

function wait<Value>(
  delay: number | undefined,
  value: Value,
  { signal }: { signal?: AbortSignal } = {},
): Promise<Value> {
  return new Promise((resolve, reject) => {
    const onAbort = (): void => {
      clear(timer);
      const error = new Error("The operation was aborted", { cause: signal?.reason });
      reject(Object.assign(error, { name: "AbortError", code: "ABORT_ERR" }));
    };
    const onTime = (): void => {
      signal?.removeEventListener("abort", onAbort);
      resolve(value);
    };
    const timer = start(onTime, delay, [], false);
    if (signal?.aborted) onAbort();
    else signal?.addEventListener("abort", onAbort, { once: true });
  });
}

type WaitOptions = Parameters<typeof wait>[2];

/** Stands in for `node:timers/promises`. */
export const timerPromises = {
  setTimeout: (delay?: number, value?: unknown, options?: WaitOptions) => wait(delayOf(delay), value, options),
  setImmediate: (value?: unknown, options?: WaitOptions) => wait(undefined, value, options),
  async *setInterval(delay?: number, value?: unknown, options?: WaitOptions): AsyncGenerator<unknown> {
    for (;;) yield await wait(delayOf(delay), value, options);
  },
  scheduler: {
    wait: (delay?: number, options?: WaitOptions) => wait(delayOf(delay), undefined, options),
    yield: () => wait(undefined, undefined),
  },
};

/** Stands in for the globals and for `node:timers`. */
export const timers = {
  setTimeout: Object.assign(
    (callback: Callback, delay?: number, ...args: unknown[]) => start(callback, delayOf(delay), args, false),
    { [promisify.custom]: timerPromises.setTimeout },
  ),
  setImmediate: Object.assign((callback: Callback, ...args: unknown[]) => start(callback, undefined, args, false), {
    [promisify.custom]: timerPromises.setImmediate,
  }),
  setInterval: (callback: Callback, delay?: number, ...args: unknown[]) => start(callback, delayOf(delay), args, true),
  clearTimeout: clear,
  clearInterval: clear,
  clearImmediate: clear,
};

export function timeoutSignal(delay: number): AbortSignal {
  const controller = new AbortController();
  timers.setTimeout(
    () => controller.abort(new DOMException("The operation was aborted due to timeout", "TimeoutError")),
    delay,
  );
  return controller.signal;
}
