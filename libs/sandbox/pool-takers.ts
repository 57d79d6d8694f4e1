/** How many failed starts a taker sits through. */
const TRIES = 3;

interface Taker<T> {
  owner: string | undefined;
  resolve(item: T): void;
  reject(error: unknown): void;
  triesLeft: number;
}

/** Those who wait for a sandbox, first come first served. */
export class Takers<T> {
  readonly #queue = new Set<Taker<T>>();

  get size(): number {
    return this.#queue.size;
  }

  /** It leaves the queue when it is resolved. */
  get first(): Taker<T> | undefined {
    return this.#queue.values().next().value;
  }

  join(owner: string | undefined, signal: AbortSignal | undefined): Promise<T> {
    return new Promise((resolve, reject) => {
      const abort = () => taker.reject(signal?.reason);
      const leaving =
        <V>(settle: (value: V) => void) =>
        (value: V) => {
          this.#queue.delete(taker);
          signal?.removeEventListener("abort", abort);
          settle(value);
        };
      const taker: Taker<T> = { owner, resolve: leaving(resolve), reject: leaving(reject), triesLeft: TRIES };
      signal?.addEventListener("abort", abort);
      this.#queue.add(taker);
    });
  }

  startFailed(error: unknown): void {
    for (const taker of this.#queue) if (--taker.triesLeft === 0) taker.reject(error);
  }

  rejectAll(error: unknown): void {
    for (const taker of this.#queue) taker.reject(error);
  }
}
