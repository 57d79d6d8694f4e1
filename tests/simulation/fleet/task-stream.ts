import type { Task, Verdict } from "../../../libs/protocol/fleet.ts";
import { Process } from "../world.ts";

const ACK_WAIT_MS = 4000;

export interface Message {
  address: string;
  task: Task;
  sender: Process;
  onVerdict(verdict: Verdict): void;
}

interface Consumer {
  lease: number;
  scheduler: Process;
  delivered: number;
  /** `sequence` counts deliveries from 1; a redelivery has 0. */
  receive(message: Message, sequence: number): void;
}

/** One partition of a work queue: a message stays until it is acknowledged, and a new consumer starts at the oldest. */
export class TaskStream extends Process {
  readonly messages = new Set<Message>();
  readonly #fleet;
  #consumer: Consumer | undefined;

  constructor(fleet) {
    super(fleet.world, "nats");
    this.#fleet = fleet;
  }

  publish(published: Message): void {
    const message = { ...published };
    this.messages.add(message);
    this.#fleet.checker.queued(message.address, message.task.key);
    if (this.#consumer) this.#deliver(this.#consumer, message, ++this.#consumer.delivered);
  }

  /** An old lease cannot replace a newer one's consumer. */
  consume(consumer: Consumer): void {
    if (consumer === this.#consumer || consumer.lease < (this.#consumer?.lease ?? 0)) return;
    this.#consumer = consumer;
    for (const message of this.messages) this.#deliver(consumer, message, ++consumer.delivered);
  }

  isConsumedBy(consumer: Consumer): boolean {
    return consumer === this.#consumer;
  }

  /** As when NATS is killed before a sync. */
  loseTail(): void {
    for (const message of [...this.messages].slice(this.world.random.below(this.messages.size + 1))) {
      this.messages.delete(message);
      this.#fleet.checker.lostItsPlace(message.address, message.task.key);
    }
    this.#consumer = undefined;
  }

  #deliver(consumer: Consumer, message: Message, sequence: number): void {
    this.#fleet.network.send(this, consumer.scheduler, () => consumer.receive(message, sequence));
    this.after(ACK_WAIT_MS, () => {
      if (consumer === this.#consumer && this.messages.has(message)) this.#deliver(consumer, message, 0);
    });
  }
}
