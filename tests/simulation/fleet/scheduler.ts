import { Liveness } from "../../../libs/policy/liveness.ts";
import { HEARTBEAT_MS } from "../../../libs/protocol/fleet.ts";
import { Process } from "../world.ts";
import { Partition } from "./partition.ts";
import { PARTITIONS } from "./state-store.ts";

const ROUND_MS = 500;

/** Keeps the real `Liveness`, and takes whichever leases it can get. */
export class Scheduler extends Process {
  readonly fleet;
  readonly nodes = new Liveness();
  readonly #held: (Partition | undefined)[] = new Array(PARTITIONS).fill(undefined);
  #beats = 0;

  constructor(fleet, name: string) {
    super(fleet.world, name);
    this.fleet = fleet;
    this.every(HEARTBEAT_MS, () => {
      const number = ++this.#beats;
      fleet.network.carry(this, this, 0, () => number === this.#beats && this.nodes.ownBeat());
    });
    for (const partition of this.#held.keys()) this.#renew(partition);
    this.every(ROUND_MS, () => {
      for (const partition of this.#held) partition?.recover();
    });
  }

  #renew(partition: number): void {
    const epoch = this.#held[partition]?.lease ?? 0;
    this.fleet.store.ask(this, "lease", { partition, scheduler: this.name, epoch }, (lease = epoch) => {
      this.after(ROUND_MS, () => this.#renew(partition));
      if (lease === epoch) return;
      this.world.note("lease", `${this.name} partition ${partition} epoch ${lease}`);
      this.#held[partition]?.stop();
      this.#held[partition] = lease > 0 ? new Partition(this, partition, lease) : undefined;
    });
  }
}
