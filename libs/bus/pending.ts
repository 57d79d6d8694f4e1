import { BusyMap } from "../protocol/busy-map.ts";

const SWEEP_MS = 100;

/** Numbered things that await an answer, timed out by one sweep: a timer for each would cost more than the call. */
export class Pending<Item> {
  readonly #items = new BusyMap<number, { item: Item; sweepsLeft: number }>();
  readonly #onTimeout: (item: Item) => void;
  #lastId = 0;

  constructor(onTimeout: (item: Item) => void) {
    this.#onTimeout = onTimeout;
    setInterval(() => this.#sweep(), SWEEP_MS).unref();
  }

  get size(): number {
    return this.#items.size;
  }

  add(item: Item, timeoutMs: number): number {
    this.#items.set(++this.#lastId, { item, sweepsLeft: Math.ceil(timeoutMs / SWEEP_MS) });
    return this.#lastId;
  }

  take(id: number): Item | undefined {
    const item = this.#items.get(id)?.item;
    this.#items.delete(id);
    return item;
  }

  takeAll(matches: (item: Item) => boolean = () => true): Item[] {
    return [...this.#items].filter(([, { item }]) => matches(item)).map(([id]) => this.take(id) as Item);
  }

  // Counting sweeps rather than time means that a pause of this process times nothing out.
  #sweep(): void {
    for (const [id, entry] of this.#items) {
      if (entry.sweepsLeft-- > 0) continue;
      this.#items.delete(id);
      this.#onTimeout(entry.item);
    }
  }
}
