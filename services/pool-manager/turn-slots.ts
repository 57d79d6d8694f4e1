/** Bounds the turns that run at once. The rest wait in order, at most one for each awake session. */
export class TurnSlots {
  running = 0;
  readonly #most: number;
  readonly #waiting = new Set<() => void>();

  constructor(most: number) {
    this.#most = most;
  }

  get waiting(): number {
    return this.#waiting.size;
  }

  /** Calls `start` when a slot is free. Gives a function that frees the slot, or leaves the queue. */
  take(start: () => void): () => void {
    if (this.running < this.#most) {
      this.running++;
      queueMicrotask(start);
    } else {
      this.#waiting.add(start);
    }
    let freed = false;
    return () => {
      if (freed) return;
      freed = true;
      if (this.#waiting.delete(start)) return;
      const [next] = this.#waiting;
      if (!next) this.running--;
      else if (this.#waiting.delete(next)) next();
    };
  }
}
