import { type Address, agentPathOf } from "../protocol/address.ts";
import { FairQueue } from "./fair-queue.ts";

/** The rest are in the store's index of unplaced sessions, from which surveys bring them as these leave. */
const MAX_PER_AGENT = 2048;
const MAX_GROUP = 64;

/**
 * The sessions that wait for a node with room. They are called in groups, which double while all get a place.
 * One that is called in vain keeps its turn, so a newcomer is never behind many more than have just been placed.
 */
export class WaitingRoom {
  readonly #queue = new FairQueue<Address>();
  #called: Address[] = [];
  #groupSize = 1;

  get size(): number {
    return this.#queue.size + this.#called.length;
  }

  /** Gives whether it is new here. */
  enter(address: Address): boolean {
    return !this.#called.includes(address) && this.#queue.add(agentPathOf(address), address, MAX_PER_AGENT);
  }

  /** The next to be placed. Report back with `answered` before calling more. */
  call(): Address[] {
    while (this.#called.length < this.#groupSize && this.#queue.size > 0)
      this.#called.push(this.#queue.shift() as Address);
    return this.#called.slice(0, this.#groupSize);
  }

  /** `left`: those of the group that wait no longer. */
  answered(left: Address[]): void {
    this.#called = this.#called.filter((address) => !left.includes(address));
    this.#groupSize = left.length === this.#groupSize && this.size > 0 ? Math.min(MAX_GROUP, 2 * left.length) : 1;
  }
}
