import { isAlive, type Pooled } from "./pool-item.ts";

/** An owner that is back sooner finds its sandbox as it left it, and pays for no pause. */
const PAUSE_AFTER_MS = 1000;
/** How long an owner's word that it will let go spares the others from being asked. */
const LETTING_GO_MS = 5000;

interface Parked<T> {
  item: T;
  since: number;
  pausing?: Promise<void>;
}

/** The sandboxes that a pool has handed out. Each is its owner's until it exits. */
export class HeldSandboxes<T extends Pooled> {
  readonly #owners = new Map<T, string | undefined>();
  /** By owner, least recently used first. */
  readonly #parked = new Map<string, Parked<T>>();
  /** Longest offered first. */
  readonly #offers = new Map<T, () => boolean>();
  /** Until when the owner's word counts. */
  readonly #promised = new Map<T, number>();
  readonly #destroy: (item: T) => void;

  constructor(destroy: (item: T) => void) {
    this.#destroy = destroy;
  }

  get size(): number {
    return this.#owners.size;
  }

  get parked(): number {
    return this.#parked.size;
  }

  /** Those that their owners are about to let go. */
  get promised(): number {
    return this.#promised.size;
  }

  get longestParked(): T | undefined {
    return this.#parked.values().next().value?.item;
  }

  /** Whether any is neither parked, offered nor promised. */
  get isInUse(): boolean {
    return this.size > this.parked + this.#offers.size + this.promised;
  }

  has(item: T): boolean {
    return this.#owners.has(item);
  }

  add(item: T, owner: string | undefined): void {
    this.#owners.set(item, owner);
  }

  delete(item: T): void {
    const owner = this.#owners.get(item);
    if (owner !== undefined && this.#parked.get(owner)?.item === item) this.#parked.delete(owner);
    this.#owners.delete(item);
    this.#offers.delete(item);
    this.#promised.delete(item);
  }

  park(item: T, owner: string): void {
    if (this.#parked.get(owner)?.item === item) return;
    if (item.isDead || this.#owners.get(item) !== owner) {
      this.#destroy(item);
      return;
    }
    this.evict(owner);
    this.#offers.delete(item);
    this.#promised.delete(item);
    this.#parked.set(owner, { item, since: performance.now() });
  }

  /** Gives nothing if the owner has none parked, or it does not wake. */
  unpark(owner: string): T | undefined | Promise<T | undefined> {
    if (this.#parked.get(owner)?.item.isDead) this.evict(owner);
    const { item, pausing } = this.#parked.get(owner) ?? {};
    this.#parked.delete(owner);
    if (!item || !pausing) return item;
    const resumed = pausing.then(() => item.resume());
    return isAlive(item, resumed).then((alive) => {
      if (alive && this.has(item)) return item;
      this.#destroy(item);
      return undefined;
    });
  }

  /** Destroys the owner's parked one, or with no owner the least recently used. Gives whether there was one. */
  evict(owner?: string): boolean {
    const item = owner === undefined ? this.longestParked : this.#parked.get(owner)?.item;
    if (item) this.#destroy(item);
    return item !== undefined;
  }

  offer(item: T, onWanted: () => boolean): () => void {
    this.#offers.delete(item);
    this.#offers.set(item, onWanted);
    return () => {
      if (this.#offers.get(item) === onWanted) this.#offers.delete(item);
    };
  }

  /** Asks owners until `wanted` of them will let go. One that refuses can be asked again. */
  ask(wanted: number): void {
    let left = wanted;
    for (const [item, onWanted] of [...this.#offers]) {
      if (left <= 0) return;
      if (this.#offers.get(item) !== onWanted || !onWanted()) continue;
      left--;
      this.#offers.delete(item);
      const isParked = this.#parked.get(this.#owners.get(item) as string)?.item === item;
      if (this.has(item) && !isParked) this.#promised.set(item, performance.now() + LETTING_GO_MS);
    }
  }

  sweep(reapTimeMs: number): void {
    const now = performance.now();
    for (const [item, until] of this.#promised) if (until <= now) this.#promised.delete(item);
    for (const parked of this.#parked.values()) {
      const { item, since } = parked;
      if (now - since >= reapTimeMs) this.#destroy(item);
      else if (now - since >= PAUSE_AFTER_MS) parked.pausing ??= item.pause().catch(() => this.#destroy(item));
    }
  }
}
