import { setTimeout as sleep } from "node:timers/promises";
import { isUnavailable } from "../../libs/bus/retry.ts";
import type { AgentDirectory } from "../../libs/journal/agents.ts";
import type { ServiceContext } from "../../libs/platform/service.ts";
import { Dispatcher, type DispatcherEvent } from "../../libs/policy/dispatcher.ts";
import type { Liveness } from "../../libs/policy/liveness.ts";
import type { Address } from "../../libs/protocol/address.ts";
import type {
  Dispatch,
  DispatchAnswer,
  Handover,
  NodeApi,
  Task,
  Verdict,
  WakeReason,
} from "../../libs/protocol/fleet.ts";
import { DUE_PER_SURVEY } from "../../libs/protocol/store.ts";
import { subjects } from "../../libs/protocol/subjects.ts";
import { type Delivery, Intake } from "./intake.ts";
import type { Settlement } from "./settlement.ts";
import { TaskFeed } from "./task-feed.ts";

const RETRY_MS = 50;
/** A burst past this queues in the stream, on disk. */
const MAX_HANDOVERS = 256;
const PACE_MS = 10;
const MAX_PACE_MS = 250;
/** For a wake that somebody waits for. It goes on after that, but holds nobody up. */
const WAKE_PATIENCE_MS = 1000;

/** What a scheduler's partitions share. */
export interface Shared extends ServiceContext {
  partitions: number;
  nodes: Liveness;
  agents: AgentDirectory;
  settlement: Settlement;
  isFull(): boolean;
  /** Whether sessions are waiting for room. */
  hasQueue(): boolean;
  wait(address: Address): void;
}

interface Item {
  delivery: Delivery;
  task: Task;
}

/** A partition under one lease: feeds its dispatcher, and carries out what that decides. */
export class Partition {
  readonly #shared: Shared;
  readonly #partition: number;
  readonly #lease: number;
  readonly #dispatcher: Dispatcher<Item>;
  readonly #intake: Intake;
  readonly #feed: TaskFeed;
  readonly #wakes = new Map<Address, (hadRoom: boolean) => void>();
  #handovers = 0;
  #lastNode: { id: string; api: NodeApi } | undefined;
  #retry: NodeJS.Timeout | undefined;
  #recovering = false;
  #stopped = false;

  constructor(shared: Shared, partition: number, lease: number) {
    const { bus, log, config, store, partitions, nodes, agents, isFull, hasQueue } = shared;
    this.#shared = shared;
    this.#partition = partition;
    this.#lease = lease;
    this.#dispatcher = new Dispatcher({ lease, nodes, isFull, hasQueue });
    const intake = new Intake({
      partition,
      partitions,
      limits: config.limits,
      agents,
      store,
      onTask: (delivery, task) => this.#handle({ type: "task", address: delivery.address, item: { delivery, task } }),
      onRefusal: (delivery, refusal) => this.#settle(delivery, refusal, false),
    });
    this.#intake = intake;
    const onReset = (): void => {
      intake.reset();
      this.#handovers = 0;
      this.#handle({ type: "reset" });
    };
    this.#feed = new TaskFeed({ bus, log, partition, lease, onMessage: (message) => intake.take(message), onReset });
  }

  /** Gives whether it was taken. It is not when there is no room, or it would overtake tasks that wait in the stream. */
  offer(handover: Handover): boolean {
    if (this.#handovers >= MAX_HANDOVERS || !this.#feed.caughtUp) return false;
    this.#handovers++;
    this.#intake.takeHandover(handover);
    return true;
  }

  /** Gives false if no node has room for it. */
  wake(address: Address, reason: WakeReason): Promise<boolean> {
    return new Promise((resolve) => {
      const done = (hadRoom: boolean): void => {
        clearTimeout(timeout);
        if (this.#wakes.get(address) === done) this.#wakes.delete(address);
        resolve(hadRoom);
      };
      const timeout = setTimeout(done, WAKE_PATIENCE_MS, true);
      this.#wakes.set(address, done);
      this.#handle({ type: "wake", address, reason });
    });
  }

  stop(): void {
    this.#stopped = true;
    this.#feed.stop();
  }

  /** Voids lost nodes' locks, and wakes the sessions that have unfinished tasks and no node, or something due. */
  async recover(): Promise<void> {
    if (this.#recovering) return;
    this.#recovering = true;
    const { store, nodes, log, hasQueue } = this.#shared;
    const partition = this.#partition;
    try {
      for (let more = true; more && !this.#stopped; ) {
        const { holders, unplaced, due } = await store.survey({ partition });
        for (const address of unplaced) this.#wakeInTurn(address, "unfinished");
        for (const address of due) this.#wakeInTurn(address, "timer");
        const lost = holders.filter((node) => nodes.isLost(node));
        const left = await Promise.all(lost.map((node) => store.evict({ partition, lease: this.#lease, node })));
        more =
          left.some((count) => count >= 0) || (due.length >= DUE_PER_SURVEY && nodes.open.length > 0 && !hasQueue());
        // Thousands of timers can fall due together, and are woken at the pace at which nodes answer.
        for (let waited = 0; more && this.#dispatcher.size > DUE_PER_SURVEY && waited < MAX_PACE_MS; waited += PACE_MS)
          await sleep(PACE_MS);
      }
    } catch (err) {
      if (!isUnavailable(err)) log.error({ err, partition }, "recovery failed");
    }
    this.#recovering = false;
  }

  #wakeInTurn(address: Address, reason: WakeReason): void {
    if (this.#shared.hasQueue()) this.#shared.wait(address);
    else this.#handle({ type: "wake", address, reason });
  }

  /** `fromNode`: the event is a node's answer. The state-store, which answers when there is none, sends no results. */
  #handle(event: DispatcherEvent<Item>, fromNode = false): void {
    if (this.#stopped) return;
    for (const command of this.#dispatcher.handle(event)) {
      if (command.type === "send") this.#send(command.node, command.dispatch);
      else if (command.type === "settle")
        this.#settle(command.item.delivery, command.verdict, fromNode && command.item.task.waiter !== undefined);
      else if (this.#wakes.has(command.address)) this.#wakes.get(command.address)?.(command.type === "woken");
      else if (command.type === "unplaced") this.#shared.wait(command.address);
    }
  }

  #settle(delivery: Delivery, verdict: Verdict, waits: boolean): void {
    if (!delivery.message) this.#handovers--;
    this.#shared.settlement.settle(delivery, verdict, waits);
  }

  /** Kept for the last node only, which is all that a small fleet needs and cannot grow. */
  #apiOf(node: string): NodeApi {
    if (this.#lastNode?.id !== node)
      this.#lastNode = { id: node, api: this.#shared.calls.to<NodeApi>(subjects.node(node), "node") };
    return this.#lastNode.api;
  }

  #send(node: string | undefined, dispatch: Dispatch): void {
    const { store } = this.#shared;
    const answered = (answer: DispatchAnswer): void => {
      this.#handle({ type: "answer", dispatch, answer }, node !== undefined);
      if ("verdicts" in answer) return;
      this.#retry ??= setTimeout(() => {
        this.#retry = undefined;
        this.#handle({ type: "tick" });
      }, RETRY_MS);
    };
    const callee = node === undefined ? store : this.#apiOf(node);
    callee.dispatch(dispatch).then(answered, () => answered({ retry: true }));
  }
}
