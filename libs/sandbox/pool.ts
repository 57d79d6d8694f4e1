import { availableParallelism } from "node:os";
import { DormouseError, messageOf } from "../protocol/errors.ts";

/** How many failed starts a taker sits through. */
const TAKER_TRIES = 3;
const FIRST_BACKOFF_MS = 100;
const MAX_BACKOFF_MS = 10_000;

interface Pooled {
  exited: Promise<unknown>;
  destroy(): void;
}

interface PoolOptions<T> {
  /** Must settle in bounded time. */
  start(): Promise<T>;
  minIdle: number;
  /** Starting, idle and taken ones together. */
  maxTotal: number;
  /** Told of each failed start, and of each one that exits while idle. */
  onError(error: unknown): void;
}

interface Taker<T> {
  resolve(item: T): void;
  reject(error: unknown): void;
  triesLeft: number;
}

const closedError = () => new DormouseError("unavailable", "The sandbox pool is closed");

const first = <T>(set: Set<T>): T | undefined => set.values().next().value;

/** Keeps some sandboxes started ahead of need. Each is handed out once and never comes back. */
export class WarmPool<T extends Pooled> {
  readonly #options: PoolOptions<T>;
  readonly #starts = new Set<Promise<void>>();
  readonly #live = new Set<T>();
  readonly #idle = new Set<T>();
  readonly #takers = new Set<Taker<T>>();
  #backoffMs = 0;
  #failedAt = Number.NEGATIVE_INFINITY;
  #retry: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(options: PoolOptions<T>) {
    this.#options = options;
  }

  /** The number of queued takers. */
  get waiting(): number {
    return this.#takers.size;
  }

  counts(): { starting: number; idle: number; taken: number } {
    return { starting: this.#starts.size, idle: this.#idle.size, taken: this.#live.size - this.#idle.size };
  }

  /** Resolves when the first is ready, and rejects if that cannot start. Either way the pool fills until it is closed. */
  async fill(): Promise<void> {
    if (this.#closed) throw closedError();
    if (this.#live.size === 0) await (first(this.#starts) ?? this.#startOne());
  }

  /** The oldest idle one, or else the next to start once earlier takers are served. */
  take(signal?: AbortSignal): Promise<T> {
    if (this.#closed) return Promise.reject(closedError());
    if (signal?.aborted) return Promise.reject(signal.reason);
    return new Promise((resolve, reject) => {
      const abort = () => taker.reject(signal?.reason);
      const leaving =
        <V>(settle: (value: V) => void) =>
        (value: V) => {
          this.#takers.delete(taker);
          signal?.removeEventListener("abort", abort);
          settle(value);
        };
      const taker: Taker<T> = { resolve: leaving(resolve), reject: leaving(reject), triesLeft: TAKER_TRIES };
      signal?.addEventListener("abort", abort);
      this.#takers.add(taker);
      this.#serveTakers();
      // Spawning blocks for a moment, so the taker goes first.
      setImmediate(() => this.#refill());
    });
  }

  /** Rejects the takers, destroys all that it started, taken or not, and resolves when they have exited. */
  async close(): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#retry);
    for (const taker of this.#takers) taker.reject(closedError());
    for (const item of this.#live) item.destroy();
    await Promise.allSettled(this.#starts);
    await Promise.allSettled([...this.#live].map(({ exited }) => exited));
  }

  #serveTakers(): void {
    for (const item of this.#idle) {
      const taker = first(this.#takers);
      if (!taker) return;
      this.#idle.delete(item);
      this.#backoffMs = 0;
      taker.resolve(item);
    }
  }

  #refill(): void {
    clearTimeout(this.#retry);
    if (this.#closed) return;
    const { minIdle, maxTotal } = this.#options;
    // Spares start one at a time, to leave CPU for the work. Waiting takers may use every core, unless starts fail.
    const atOnce = this.#backoffMs > 0 ? 1 : Math.max(1, Math.min(this.waiting, availableParallelism()));
    const backoffMs = this.waiting > 0 ? Math.min(this.#backoffMs, FIRST_BACKOFF_MS) : this.#backoffMs;
    const delay = this.#failedAt + backoffMs - performance.now();
    while (
      this.#starts.size < atOnce &&
      this.#starts.size + this.#live.size < maxTotal &&
      this.#starts.size + this.#idle.size < minIdle + this.waiting
    ) {
      if (delay > 0) {
        this.#retry = setTimeout(() => this.#refill(), delay);
        return;
      }
      void this.#startOne();
    }
  }

  #startOne(): Promise<void> {
    const starting = this.#started().then(
      (item) => {
        this.#starts.delete(starting);
        this.#admit(item);
      },
      (error) => {
        this.#starts.delete(starting);
        this.#failStart(error);
        throw error;
      },
    );
    this.#starts.add(starting);
    const refill = () => this.#refill();
    starting.then(refill, refill);
    return starting;
  }

  async #started(): Promise<T> {
    const item = await this.#options.start();
    // Of two settled promises, the first wins a race.
    const winner = await Promise.race([item.exited, item]).catch(() => undefined);
    if (winner !== item) throw new DormouseError("unavailable", "A sandbox exited as it started");
    return item;
  }

  #admit(item: T): void {
    const forget = () => {
      this.#live.delete(item);
      if (this.#idle.delete(item)) this.#backOff(new DormouseError("unavailable", "An idle sandbox exited"));
      this.#refill();
    };
    item.exited.then(forget, forget);
    this.#live.add(item);
    this.#idle.add(item);
    if (this.#closed) item.destroy();
    else this.#serveTakers();
  }

  #failStart(cause: unknown): void {
    this.#backOff(cause);
    for (const taker of this.#takers)
      if (--taker.triesLeft === 0)
        taker.reject(new DormouseError("unavailable", `Could not start a sandbox: ${messageOf(cause)}`, { cause }));
  }

  /** Only a take ends the back-off: a start that succeeds and then dies at once must not spin. */
  #backOff(error: unknown): void {
    if (this.#closed) return;
    this.#failedAt = performance.now();
    this.#backoffMs = Math.min(MAX_BACKOFF_MS, this.#backoffMs * 2 || FIRST_BACKOFF_MS);
    this.#options.onError(error);
  }
}
