import { Dispatcher, type DispatcherEvent } from "../../../libs/policy/dispatcher.ts";
import type { Dispatch } from "../../../libs/protocol/fleet.ts";
import type { Message } from "./task-stream.ts";

const RETRY_MS = 50;

/** A partition under one lease: feeds the real `Dispatcher`, and carries out its commands. */
export class Partition {
  readonly lease: number;
  readonly #scheduler;
  readonly #fleet;
  readonly #partition: number;
  readonly #stream;
  readonly #dispatcher: Dispatcher<Message>;
  #consumer;
  #stopped = false;

  constructor(scheduler, partition: number, lease: number) {
    const { fleet, nodes } = scheduler;
    this.lease = lease;
    this.#scheduler = scheduler;
    this.#fleet = fleet;
    this.#partition = partition;
    this.#stream = fleet.streams[partition];
    this.#dispatcher = new Dispatcher({ lease, nodes, isFull: () => fleet.full });
    this.#consume();
  }

  stop(): void {
    this.#stopped = true;
  }

  recover(): void {
    const { store } = this.#fleet;
    const scheduler = this.#scheduler;
    const partition = this.#partition;
    // Stands for the consumer's idle heartbeats, which stop when it is gone.
    if (!this.#stream.isConsumedBy(this.#consumer)) this.#consume();
    store.ask(scheduler, "survey", { partition }, ({ holders, unplaced } = { holders: [], unplaced: [] }) => {
      for (const address of unplaced) this.#handle({ type: "wake", address });
      for (const node of holders) {
        if (scheduler.nodes.isLost(node)) store.ask(scheduler, "evict", { partition, lease: this.lease, node });
      }
    });
  }

  isGap(sequence: number, expected: number): boolean {
    return sequence !== expected;
  }

  #consume(): void {
    let expected = 1;
    const receive = (message: Message, sequence: number): void => {
      if (this.#stopped || consumer !== this.#consumer) return;
      if (this.isGap(sequence, expected++)) this.#consume();
      else this.#handle({ type: "task", address: message.address, item: message });
    };
    const consumer = { lease: this.lease, scheduler: this.#scheduler, delivered: 0, receive };
    this.#consumer = consumer;
    this.#handle({ type: "reset" });
    this.#fleet.network.send(this.#scheduler, this.#stream, () => this.#stream.consume(consumer));
  }

  #handle(event: DispatcherEvent<Message>): void {
    if (this.#stopped) return;
    const { network, checker } = this.#fleet;
    for (const command of this.#dispatcher.handle(event)) {
      if (command.type === "send") {
        this.#send(command.node, command.dispatch);
        continue;
      }
      if (command.type !== "settle") continue;
      const { item, verdict } = command;
      checker.verdictLeaves(item.address, item.task, verdict);
      network.send(this.#scheduler, item.sender, () => item.onVerdict(verdict));
      network.send(this.#scheduler, this.#stream, () => this.#stream.messages.delete(item));
    }
  }

  #send(name: string | undefined, dispatch: Dispatch): void {
    const { network, nodes, nodeless } = this.#fleet;
    const node = name === undefined ? nodeless : nodes.find((node) => node.name === name);
    const answered = (answer = { retry: true }): void => {
      this.#handle({ type: "answer", dispatch, answer });
      if (!("verdicts" in answer)) this.#scheduler.after(RETRY_MS, () => this.#handle({ type: "tick" }));
    };
    network.call(this.#scheduler, node, (reply) => node.dispatch(dispatch, reply), answered);
  }
}
