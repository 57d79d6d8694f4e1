import { FairQueue } from "../../libs/policy/fair-queue.ts";

/** Bounds the turns that run at once. The rest wait, at most one for each awake session, and tenants take turns. */
export class TurnSlots {
  running = 0;
  readonly #most: number;
  readonly #waiting = new FairQueue<() => void>();

  constructor(most: number) {
    this.#most = most;
  }

  get waiting(): number {
    return this.#waiting.size;
  }

  /** Calls `start` when a slot is free. Gives a function that frees the slot, or leaves the queue. */
  take(agentPath: string, start: () => void): () => void {
    const waits = this.running >= this.#most;
    if (waits) {
      this.#waiting.add(agentPath, start);
    } else {
      this.running++;
      queueMicrotask(start);
    }
    let freed = false;
    return () => {
      if (freed) return;
      freed = true;
      if (waits && this.#waiting.delete(agentPath, start)) return;
      if (this.#waiting.size === 0) this.running--;
      else this.#waiting.shift()?.();
    };
  }
}
