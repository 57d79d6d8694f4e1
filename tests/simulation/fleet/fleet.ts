import { DEFAULT_LIMITS, type Limits } from "../../../libs/protocol/limits.ts";
import { Checker } from "../checks/checker.ts";
import { Network } from "../network.ts";
import type { World } from "../world.ts";
import { Node } from "./node.ts";
import { Scheduler } from "./scheduler.ts";
import { PARTITIONS, StateStore } from "./state-store.ts";
import { TaskStream } from "./task-stream.ts";

/** Every process of a run. One that is started again gets a new name, as a real one does. */
export class Fleet {
  readonly world: World;
  readonly network: Network;
  readonly checker: Checker;
  readonly limits: Limits;
  readonly store: StateStore;
  readonly streams: TaskStream[];
  readonly nodes: Node[] = [];
  readonly schedulers: Scheduler[] = [];
  /** The part of the state-store that journals tasks while there is no node. */
  nodeless: Node;
  /** Redis is past its watermark. */
  full = false;
  /** The share of sandboxes that are killed, in percent. */
  sandboxDeaths = 0;
  #started = 0;

  constructor(world: World) {
    this.world = world;
    this.network = new Network(world);
    this.checker = new Checker(world);
    this.limits = { ...DEFAULT_LIMITS, inboxTasks: world.random.pick([2, 100, 100]) };
    this.store = new StateStore(this);
    this.streams = Array.from({ length: PARTITIONS }, () => new TaskStream(this));
    this.startNodeless();
    for (let count = world.random.below(4); count > 0; count--) this.startNode();
    for (let count = 1 + world.random.below(2); count > 0; count--) this.startScheduler();
  }

  startNode(): void {
    this.nodes.push(new Node(this, `node-${++this.#started}`, true));
  }

  startNodeless(): void {
    this.nodeless = new Node(this, `store-${++this.#started}`, false);
  }

  startScheduler(): void {
    this.schedulers.push(new Scheduler(this, `scheduler-${++this.#started}`));
  }
}
