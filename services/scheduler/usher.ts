import { decided } from "../../libs/platform/decisions.ts";
import type { ServiceContext } from "../../libs/platform/service.ts";
import type { Liveness } from "../../libs/policy/liveness.ts";
import { WaitingRoom } from "../../libs/policy/waiting-room.ts";
import { type Address, partsOf } from "../../libs/protocol/address.ts";
import type { Partition } from "./partition.ts";

/** Wakes the sessions that wait for room, across all of a scheduler's partitions. Nodes' heartbeats drive it. */
export class Usher {
  readonly #context: ServiceContext;
  readonly #nodes: Liveness;
  readonly #partitionOf: (address: Address) => Partition | undefined;
  readonly #room = new WaitingRoom();
  #placing = false;

  constructor(context: ServiceContext, nodes: Liveness, partitionOf: (address: Address) => Partition | undefined) {
    this.#context = context;
    this.#nodes = nodes;
    this.#partitionOf = partitionOf;
  }

  get waiting(): number {
    return this.#room.size;
  }

  wait(address: Address): void {
    // With no node at all there is no room to share out, and the first node's arrival starts a survey.
    if (this.#nodes.ready.length === 0 || !this.#room.enter(address)) return;
    const { tenant, agent, sessionId } = partsOf(address);
    decided(this.#context, { type: "session.unplaced", reason: "no-room", tenant, agent, session_id: sessionId });
    queueMicrotask(() => void this.place());
  }

  async place(): Promise<void> {
    if (this.#placing) return;
    this.#placing = true;
    while (this.#room.size > 0 && this.#nodes.open.length > 0) {
      const group = this.#room.call();
      // One whose partition has moved is found by the next holder's survey.
      const left = await Promise.all(group.map((address) => this.#partitionOf(address)?.wake(address, "room") ?? true));
      this.#room.answered(group.filter((_, index) => left[index]));
    }
    this.#placing = false;
  }
}
