import { availableParallelism } from "node:os";
import { DormouseError, messageOf } from "../protocol/errors.ts";
import { HeldSandboxes } from "./pool-held.ts";
import { isAlive, type Pooled, startWithin } from "./pool-item.ts";
import { Takers } from "./pool-takers.ts";

const FIRST_BACKOFF_MS = 100;
const MAX_BACKOFF_MS = 10_000;
/** A start takes a core for a while, so the taker gets its first moments before its spare is replaced. */
const QUIET_MS = 50;
/** Time to restore a workspace too, if two more takers would still find a spare. */
const LONG_QUIET_MS = 200;
const SWEEP_MS = 250;

export interface PoolSizes {
  minIdle: number;
  /** Starting, idle, taken and parked ones together. */
  maxTotal: number;
  maxWaiting: number;
  startTimeMs: number;
  reapTimeMs: number;
}

interface PoolOptions<T> extends PoolSizes {
  start(signal: AbortSignal): Promise<T>;
  /** Told of each failed start, and of each one that dies while idle. */
  onError(error: unknown): void;
  /** Told when it has emptied for want of use. A pool without it keeps its minimum for good. */
  onEmpty?(): void;
}

/** A call for more spares than the minimum. A later one of the same name replaces it. */
export interface Raise {
  name: string;
  spares: number;
  forMs: number;
}

export interface PoolCounts {
  starting: number;
  idle: number;
  taken: number;
  parked: number;
  waiting: number;
}

const unavailable = (message: string, cause?: unknown) => new DormouseError("unavailable", message, { cause });
const closedError = () => unavailable("The sandbox pool is closed");

/** Keeps some sandboxes started ahead of need. One that has been handed out never goes to another owner. */
export class WarmPool<T extends Pooled> {
  /** Whether any has ever started. */
  hasWorked = false;
  readonly #options: PoolOptions<T>;
  readonly #starts = new Map<Promise<void>, AbortController>();
  /** Each is also idle, being checked, held or dying. */
  readonly #live = new Set<T>();
  /** Since when. */
  readonly #idle = new Map<T, number>();
  readonly #checking = new Set<T>();
  readonly #held = new HeldSandboxes<T>((item) => this.#destroy(item));
  readonly #dying = new Set<T>();
  readonly #takers = new Takers<T>();
  readonly #sweeper = setInterval(() => this.#sweep(), SWEEP_MS).unref();
  readonly #raises = new Map<string, { spares: number; until: number }>();
  #usedAt = performance.now();
  #quietUntil = 0;
  #backoffMs = 0;
  #failedAt = Number.NEGATIVE_INFINITY;
  #retry: NodeJS.Timeout | undefined;
  #balancing: NodeJS.Immediate | undefined;
  #closed = false;

  constructor(options: PoolOptions<T>) {
    this.#options = options;
  }

  get usedAt(): number {
    return this.#usedAt;
  }

  counts(): PoolCounts {
    const { size, parked } = this.#held;
    const idle = this.#idle.size + this.#checking.size;
    return { starting: this.#starts.size, idle, taken: size - parked, parked, waiting: this.#takers.size };
  }

  /** Resolves when the first is ready, and rejects if that cannot start. Either way the pool goes on filling. */
  async fill(): Promise<void> {
    if (this.#closed) throw closedError();
    this.#usedAt = performance.now();
    if (this.#live.size === 0) await (this.#starts.keys().next().value ?? this.#startOne());
    this.#balanceSoon();
  }

  /** Raises add up, within `maxTotal`. */
  raise({ name, spares, forMs }: Raise): void {
    this.#raises.set(name, { spares, until: performance.now() + forMs });
    this.#balanceSoon();
  }

  /** Destroys the least recently used parked one, and gives it. */
  dropParked(): T | undefined {
    const item = this.#held.longestParked;
    this.#held.evict();
    return item;
  }

  /** The owner's parked one, else the oldest idle one, else the next to start once earlier takers are served. */
  async take(signal?: AbortSignal, owner?: string): Promise<T> {
    signal?.throwIfAborted();
    this.#usedAt = performance.now();
    let own = owner === undefined ? undefined : this.#held.unpark(owner);
    if (own instanceof Promise) {
      own = await own;
      if (own && signal?.aborted) this.park(own, owner as string);
      signal?.throwIfAborted();
    }
    if (this.#closed) throw closedError();
    if (own) return own;
    const { maxWaiting } = this.#options;
    if (this.#takers.size >= maxWaiting) throw unavailable(`${maxWaiting} others are already waiting for a sandbox`);
    const taken = this.#takers.join(owner, signal);
    this.#checkIdle();
    this.#balanceSoon();
    return taken;
  }

  /** Whether it handed this one out, and the sandbox has not ended. */
  holds(item: T): boolean {
    return this.#held.has(item);
  }

  /** Keeps it for the owner that took it, until the reap time has passed or its place is needed. */
  park(item: T, owner: string): void {
    this.#held.park(item, owner);
    if (this.#takers.size > 0) this.#balanceSoon();
  }

  /** Destroys the owner's parked one. */
  evict(owner: string): void {
    this.#held.evict(owner);
  }

  /**
   * `onWanted` is called when takers queue and nothing is parked. An owner that answers true then parks or destroys
   * the sandbox. Gives a function that withdraws the offer.
   */
  offer(item: T, onWanted: () => boolean): () => void {
    if (this.#takers.size > 0) this.#balanceSoon();
    return this.#held.offer(item, onWanted);
  }

  /** Destroys the idle and parked ones, and starts none until it is used again. */
  drain(): void {
    this.#usedAt = Number.NEGATIVE_INFINITY;
    for (const item of this.#idle.keys()) this.#destroy(item);
    while (this.#held.evict());
  }

  /** Drains it if nobody waits and every owner will let go. Gives whether it did. */
  vacate(): boolean {
    if (this.#takers.size > 0 || this.#held.isInUse) return false;
    this.#held.ask(Number.POSITIVE_INFINITY);
    if (this.#held.size > this.#held.parked + this.#held.promised) return false;
    this.drain();
    return true;
  }

  /** Rejects the takers, destroys all that it started, taken or not, and resolves when they have exited. */
  async close(): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#retry);
    clearInterval(this.#sweeper);
    this.#takers.rejectAll(closedError());
    for (const item of this.#live) this.#destroy(item);
    for (const stop of this.#starts.values()) stop.abort(closedError());
    await Promise.allSettled(this.#starts.keys());
    await Promise.allSettled([...this.#live].map(({ exited }) => exited));
  }

  get #isCold(): boolean {
    return this.#options.onEmpty !== undefined && performance.now() - this.#usedAt >= this.#options.reapTimeMs;
  }

  get #spares(): number {
    let raised = 0;
    for (const { spares } of this.#raises.values()) raised += spares;
    return Math.max(this.#isCold ? 0 : this.#options.minIdle, Math.min(raised, this.#options.maxTotal));
  }

  /** Takers that the ready and starting ones will not serve. Below zero, it counts the spares. */
  get #unserved(): number {
    return this.#takers.size - this.#starts.size - this.#idle.size - this.#checking.size;
  }

  get #room(): number {
    return this.#options.maxTotal - this.#starts.size - this.#live.size;
  }

  #checkIdle(): void {
    for (const item of this.#idle.keys()) {
      if (this.#checking.size >= this.#takers.size) return;
      this.#idle.delete(item);
      this.#checking.add(item);
      void isAlive(item).then((alive) => {
        if (!this.#checking.delete(item)) return;
        if (alive) return this.#handOut(item);
        this.#options.onError(unavailable("An idle sandbox did not answer"));
        this.#destroy(item);
        this.#balanceSoon();
      });
    }
  }

  #handOut(item: T): void {
    const taker = this.#takers.first;
    if (!taker) {
      this.#idle.set(item, performance.now());
      return;
    }
    this.#backoffMs = 0;
    this.#quietUntil = performance.now() + (this.#idle.size >= 2 ? LONG_QUIET_MS : QUIET_MS);
    this.#held.add(item, taker.owner);
    taker.resolve(item);
  }

  /** Never within a caller's own step: spawning blocks for a moment, and owners are called back. */
  #balanceSoon(): void {
    this.#balancing ??= setImmediate(() => {
      this.#balancing = undefined;
      clearTimeout(this.#retry);
      if (this.#closed) return;
      this.#checkIdle();
      this.#makeRoom();
      this.#refill();
    });
  }

  #makeRoom(): void {
    const held = this.#held;
    const shortage = () => this.#unserved - this.#room - this.#dying.size - held.promised;
    while (shortage() > 0 && held.evict());
    held.ask(shortage());
    // Or a node that has seen many sessions would never have a warm one again. In a small pool the parked come first.
    if (performance.now() >= this.#quietUntil)
      while (shortage() + this.#spares > 0 && held.parked > this.#options.minIdle) held.evict();
  }

  #refill(): void {
    const waiting = this.#takers.size - this.#checking.size;
    // Spares start one at a time, to leave CPU for the work. Waiting takers may use every core, unless starts fail.
    const atOnce = this.#backoffMs > 0 ? 1 : Math.max(1, Math.min(waiting, availableParallelism()));
    const notBefore =
      waiting > 0
        ? this.#failedAt + Math.min(this.#backoffMs, FIRST_BACKOFF_MS)
        : Math.max(this.#failedAt + this.#backoffMs, this.#quietUntil);
    // A taker whose sandbox is being checked is about to begin.
    const delay = waiting <= 0 && this.#checking.size > 0 ? QUIET_MS : notBefore - performance.now();
    if (this.#unserved + this.#spares <= 0) return;
    if (delay > 0) this.#retry = setTimeout(() => this.#balanceSoon(), delay);
    else
      while (this.#starts.size < atOnce && this.#room > 0 && this.#unserved + this.#spares > 0) void this.#startOne();
  }

  #startOne(): Promise<void> {
    const stop = new AbortController();
    const starting = startWithin(this.#options.start, this.#options.startTimeMs, stop).then(
      (item) => {
        this.#starts.delete(starting);
        this.#admit(item);
      },
      (cause) => {
        this.#starts.delete(starting);
        const error = unavailable(`Could not start a sandbox: ${messageOf(cause)}`, cause);
        this.#backOff(error);
        this.#takers.startFailed(error);
        throw error;
      },
    );
    this.#starts.set(starting, stop);
    const balance = () => this.#balanceSoon();
    starting.then(balance, balance);
    return starting;
  }

  #admit(item: T): void {
    this.hasWorked = true;
    this.#live.add(item);
    void item.exited.then(() => {
      if (this.#idle.has(item) || this.#checking.has(item)) this.#backOff(unavailable("An idle sandbox exited"));
      this.#withdraw(item);
      this.#live.delete(item);
      this.#dying.delete(item);
      this.#balanceSoon();
    });
    if (this.#closed) this.#destroy(item);
    else this.#handOut(item);
  }

  #withdraw(item: T): void {
    this.#idle.delete(item);
    this.#checking.delete(item);
    this.#held.delete(item);
  }

  #destroy(item: T): void {
    this.#withdraw(item);
    if (this.#live.has(item)) this.#dying.add(item);
    item.destroy();
  }

  #sweep(): void {
    const { reapTimeMs, onEmpty } = this.#options;
    this.#held.sweep(reapTimeMs);
    const raises = this.#raises.size;
    for (const [name, { until }] of this.#raises) if (performance.now() >= until) this.#raises.delete(name);
    const isLowered = this.#raises.size < raises;
    for (const [item, since] of this.#idle)
      if (this.#idle.size > this.#spares && (isLowered || this.#isCold || performance.now() - since >= reapTimeMs))
        this.#destroy(item);
    if (this.#isCold && this.#raises.size + this.#live.size + this.#starts.size + this.#takers.size === 0) onEmpty?.();
    else if (this.#unserved + this.#spares > 0) this.#balanceSoon();
  }

  /** Only a take ends the back-off: a start that succeeds and then dies at once must not spin. */
  #backOff(error: unknown): void {
    if (this.#closed) return;
    this.#failedAt = performance.now();
    this.#backoffMs = Math.min(MAX_BACKOFF_MS, this.#backoffMs * 2 || FIRST_BACKOFF_MS);
    this.#options.onError(error);
  }
}
