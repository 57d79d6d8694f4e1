import type { CommitRequest, LockRequest } from "../../../libs/protocol/store.ts";
import { ModelStore } from "../store/model.ts";
import { Process } from "../world.ts";

export const PARTITIONS = 2;
const LEASE_MS = 2000;

/** Serves the model store and the partitions' leases, and tells the checker what became durable. */
export class StateStore extends Process {
  readonly model = new ModelStore(PARTITIONS);
  readonly leases = Array.from({ length: PARTITIONS }, () => ({ holder: "", until: 0 }));
  readonly #fleet;

  constructor(fleet) {
    super(fleet.world, "redis");
    this.#fleet = fleet;
  }

  /** `then` gets nothing if the call times out. */
  ask(from: Process, method: string, request: object, then: (answer?) => void = () => {}): void {
    const server = method in this ? this : this.model;
    this.#fleet.network.call(from, this, (reply) => reply(server[method](request)), then);
  }

  lock(request: LockRequest) {
    const lock = this.model.lock(request);
    if ("epoch" in lock) this.#fleet.checker.locked(request, lock);
    return lock;
  }

  commit(request: CommitRequest) {
    const outcome = this.model.commit(request);
    if (outcome === "committed") this.#fleet.checker.committed(request);
    return outcome;
  }

  evict(request) {
    const left = this.model.evict(request);
    if (left === 0) this.#fleet.checker.evicted(request.node, request.partition, PARTITIONS);
    return left;
  }

  /** Renews the lease of this `epoch`, or takes one that has run out. Gives the epoch now held, or 0. */
  lease({ partition, scheduler, epoch }): number {
    const lease = this.leases[partition];
    const current = this.model.leases.get(partition) ?? 0;
    if (lease.holder !== scheduler && lease.until > this.world.now) return 0;
    Object.assign(lease, { holder: scheduler, until: this.world.now + LEASE_MS });
    if (epoch === 0 || epoch !== current) this.model.leases.set(partition, current + 1);
    return this.model.leases.get(partition);
  }
}
