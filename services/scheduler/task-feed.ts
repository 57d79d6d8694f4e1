import { setTimeout as sleep } from "node:timers/promises";
import { AckPolicy, type ConsumerMessages, type JsMsg } from "@nats-io/jetstream";
import { nanos } from "@nats-io/transport-node";
import type { Logger } from "pino";
import type { Bus } from "../../libs/bus/bus.ts";
import { streamManagerOf, taskSubjectsOf } from "../../libs/bus/streams.ts";
import { messageOf } from "../../libs/protocol/errors.ts";
import { STREAMS } from "../../libs/protocol/subjects.ts";

const MAX_UNACKNOWLEDGED = 1024;
/** A redelivery after this long is how the loss of the last delivery shows. */
const ACK_WAIT_MS = 10_000;
const RETRY_MS = 100;
const QUIET_FAILURES = 20;

export interface FeedOptions {
  bus: Bus;
  log: Logger;
  partition: number;
  lease: number;
  onMessage(message: JsMsg): void;
  /** Every unacknowledged message will come again, oldest first. */
  onReset(): void;
}

/**
 * One partition's messages in stream order, without gaps. JetStream redelivers a lost message after later ones,
 * so at any sign of loss the consumer is made anew: on a work queue, a new one starts at the oldest message left.
 */
export class TaskFeed {
  /** As far as is known, the stream holds nothing that has not been passed on. */
  caughtUp = false;
  readonly #options: FeedOptions;
  #stopped = false;
  #restart: () => void = () => {};
  readonly #stopWatching: () => void;

  constructor(options: FeedOptions) {
    this.#options = options;
    this.#stopWatching = options.bus.onConnectionChange(() => this.#restart());
    void this.#run();
  }

  stop(): void {
    this.#stopped = true;
    this.#stopWatching();
    this.#restart();
  }

  async #run(): Promise<void> {
    const { bus, log, partition, onReset } = this.#options;
    for (let generation = 0, failures = 0; !this.#stopped; generation++) {
      let current = true;
      const ended = new Promise<void>((resolve) => {
        this.#restart = () => {
          current = false;
          resolve();
        };
      });
      let messages: ConsumerMessages | undefined;
      try {
        if (bus.connected) {
          messages = await this.#consume(generation, () => current);
          failures = 0;
          await ended;
        }
      } catch (error) {
        if (++failures % QUIET_FAILURES === 0)
          log.warn({ partition, reason: messageOf(error) }, "cannot read the partition");
      }
      current = false;
      this.caughtUp = false;
      messages?.stop();
      if (messages) onReset();
      else await sleep(RETRY_MS);
    }
  }

  async #consume(generation: number, isCurrent: () => boolean): Promise<ConsumerMessages> {
    const { bus, partition, lease, onMessage } = this.#options;
    const manager = await streamManagerOf(bus);
    // With the lease's epoch in the name, an old scheduler cannot pull from a new one's consumer, nor delete it.
    const prefix = `partition_${partition}_`;
    for await (const { name } of manager.consumers.list(STREAMS.tasks)) {
      if (name.startsWith(prefix) && Number.parseInt(name.slice(prefix.length), 10) <= lease) {
        await manager.consumers.delete(STREAMS.tasks, name);
      }
    }
    const info = await manager.consumers.add(STREAMS.tasks, {
      durable_name: `${prefix}${lease}_${generation}`,
      filter_subject: taskSubjectsOf(partition),
      ack_policy: AckPolicy.Explicit,
      ack_wait: nanos(ACK_WAIT_MS),
      max_ack_pending: MAX_UNACKNOWLEDGED,
      mem_storage: true,
    });
    this.caughtUp = info.num_pending === 0;
    let expected = 1;
    const restart = this.#restart;
    const consumer = manager.jetstream().consumers.getConsumerFromInfo(info);
    const messages = await consumer.consume({
      max_messages: MAX_UNACKNOWLEDGED,
      idle_heartbeat: 2000,
      abort_on_missing_resource: true,
      callback: (message) => {
        if (!isCurrent()) return;
        const { deliverySequence, redelivered, pending } = message.info;
        this.caughtUp = pending === 0;
        if (redelivered || deliverySequence !== expected++) restart();
        else onMessage(message);
      },
    });
    void messages.closed().then(restart);
    return messages;
  }
}
