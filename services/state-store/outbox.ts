import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { isUnavailable } from "../../libs/bus/retry.ts";
import type { StreamWriter } from "../../libs/bus/stream-writer.ts";
import { endOf, unpackEntry } from "../../libs/journal/packing.ts";
import { type Address, partitionOf } from "../../libs/protocol/address.ts";
import type { Entry } from "../../libs/protocol/records.ts";
import { listIn } from "../../libs/session/replay.ts";
import { outboxMessageOf } from "./outbox-messages.ts";
import type { Scripts } from "./scripts.ts";

const TICK_MS = 100;
const TICKS_PER_SWEEP = 10;
/** Longer than the wait for an acknowledgement, so that a sweep takes only what its first publisher gave up on. */
const LEFT_BEHIND_MS = 3000;
const MAX_UNACKNOWLEDGED = 20_000;
/** Lua's `unpack` takes about 8,000 values. */
const MAX_CLEARED_AT_ONCE = 2000;

/**
 * Carries results and events from the journal to the streams. A commit leaves a pointer to itself in the outbox, which
 * is cleared when JetStream has its messages. Whatever a crash or an outage leaves there, any state-store sweeps up.
 */
export class Outbox {
  readonly #scripts: Scripts;
  readonly #writer: StreamWriter;
  readonly #log: Logger;
  #published = new Map<number, string[]>();
  #stopped = false;
  readonly #running: Promise<void>;

  constructor(scripts: Scripts, writer: StreamWriter, log: Logger) {
    this.#scripts = scripts;
    this.#writer = writer;
    this.#log = log;
    this.#running = this.#run();
  }

  publish(address: Address, entry: Entry, onFinished?: (published: boolean) => void): void {
    if (this.#writer.unacknowledged > MAX_UNACKNOWLEDGED) {
      onFinished?.(false);
      return;
    }
    let waiting = 0;
    let published = true;
    const done = (failure: string | undefined): void => {
      if (failure) published = false;
      if (--waiting > 0) return;
      if (published) this.#markPublished(address, endOf(entry));
      onFinished?.(published);
    };
    for (const [index, record] of entry.records.entries()) {
      const position = entry.after + index + 1;
      const message = outboxMessageOf(address, position, entry.at, record);
      if (!message) continue;
      waiting++;
      this.#writer.publish(message.subject, message.data, `${address} ${position}`, done);
    }
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    await this.#running;
  }

  #markPublished(address: Address, end: number): void {
    listIn(this.#published, partitionOf(address, this.#scripts.partitions)).push(`${address} ${end}`);
  }

  async #run(): Promise<void> {
    let sweeping: Promise<void> | undefined;
    for (let tick = 0; !this.#stopped; tick++) {
      await sleep(TICK_MS);
      await this.#clear().catch(this.#complain);
      if (tick % TICKS_PER_SWEEP !== 0 || sweeping) continue;
      sweeping = this.#sweep()
        .catch(this.#complain)
        .finally(() => {
          sweeping = undefined;
        });
    }
  }

  readonly #complain = (err: unknown): void => {
    if (!isUnavailable(err)) this.#log.error({ err }, "the outbox failed");
  };

  async #clear(): Promise<void> {
    const published = this.#published;
    this.#published = new Map();
    const calls: Promise<unknown>[] = [];
    for (const [partition, items] of published) {
      while (items.length > 0)
        calls.push(this.#scripts.onPartition("outbox", partition, "", ...items.splice(0, MAX_CLEARED_AT_ONCE)));
    }
    await Promise.all(calls);
  }

  async #sweep(): Promise<void> {
    await Promise.all(
      Array.from({ length: this.#scripts.partitions }, (_, partition) => this.#sweepPartition(partition)),
    );
  }

  async #sweepPartition(partition: number): Promise<void> {
    while (!this.#stopped) {
      const items = await this.#scripts.onPartition<Buffer[]>("outbox", partition, LEFT_BEHIND_MS);
      if (items.length === 0) return;
      for (const item of items) {
        const [address, end] = item.toString().split(" ") as [Address, string];
        if (!(await this.#publishAgain(address, Number(end)))) return;
      }
    }
  }

  async #publishAgain(address: Address, end: number): Promise<boolean> {
    const [, [packed]] = await this.#scripts.onOwner<[number, Buffer[]]>("read", address, end - 1, 1);
    const entry = packed && unpackEntry(packed);
    if (entry && endOf(entry) === end) return new Promise((resolve) => this.publish(address, entry, resolve));
    // Deleted with its session.
    this.#markPublished(address, end);
    return true;
  }
}
