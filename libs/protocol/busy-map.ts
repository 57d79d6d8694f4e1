const MIN_SETS_PER_RENEWAL = 256;

/**
 * A Map for short-lived entries. When V8 rebuilds a Map's table, the old table keeps its entries and points to the new
 * one. So once one table is in the old generation, every later entry outlives young collections, with all that it
 * refers to, and a busy process keeps copying garbage. Starting a new Map now and then cuts the chain.
 */
export class BusyMap<Key, Value> {
  #map = new Map<Key, Value>();
  #sets = 0;

  get size(): number {
    return this.#map.size;
  }

  get(key: Key): Value | undefined {
    return this.#map.get(key);
  }

  has(key: Key): boolean {
    return this.#map.has(key);
  }

  set(key: Key, value: Value): void {
    if (++this.#sets > MIN_SETS_PER_RENEWAL + 2 * this.#map.size) {
      this.#map = new Map(this.#map);
      this.#sets = 0;
    }
    this.#map.set(key, value);
  }

  delete(key: Key): boolean {
    return this.#map.delete(key);
  }

  clear(): void {
    this.#map = new Map();
  }

  /** Goes through the entries that it has now, passing over those that are deleted meanwhile. */
  *[Symbol.iterator](): Generator<[Key, Value]> {
    for (const entry of [...this.#map]) if (this.#map.has(entry[0])) yield entry;
  }

  *values(): Generator<Value> {
    for (const [, value] of this) yield value;
  }
}
