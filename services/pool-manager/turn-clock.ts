/** A turn's running time, which waiting does not use up. */
export class TurnClock {
  #ranMs: number;
  #since: number | undefined;

  constructor(ranMs: number) {
    this.#ranMs = ranMs;
  }

  get ranMs(): number {
    return Math.round(this.#ranMs + (this.#since === undefined ? 0 : performance.now() - this.#since));
  }

  start(): void {
    this.#since ??= performance.now();
  }

  stop(): void {
    this.#ranMs = this.ranMs;
    this.#since = undefined;
  }
}
