import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { isUnavailable } from "../../libs/bus/retry.ts";
import type { StreamWriter } from "../../libs/bus/stream-writer.ts";
import { endOf, unpackEntry } from "../../libs/journal/packing.ts";
import { type Address, partitionOf } from "../../libs/protocol/address.ts";
import { BusyMap } from "../../libs/protocol/busy-map.ts";
import { messageOf } from "../../libs/protocol/errors.ts";
import type { Payload } from "../../libs/protocol/payload.ts";
import type { Entry, Posted } from "../../libs/protocol/records.ts";
import { listIn } from "../../libs/session/replay.ts";
import type { Courier } from "./courier.ts";
import { hasOnlyAwaitedResults, leavesByOutbox, outboxMessageOf } from "./outbox-messages.ts";
import type { Scripts } from "./scripts.ts";

const TICK_MS = 100;
const TICKS_PER_CLEAR = 3;
const TICKS_PER_SWEEP = 10;
/** Longer than the wait for an acknowledgement, so that a sweep takes only what its first publisher gave up on. */
const LEFT_BEHIND_MS = 3000;
const MAX_UNACKNOWLEDGED = 20_000;
/** Lua's `unpack` takes about 8,000 values. */
const MAX_CLEARED_AT_ONCE = 2000;

/**
 * Carries results and events from the journal to the streams, and agents' messages to other sessions.
 * A commit leaves a pointer to itself in the outbox, which is cleared when all of them have arrived.
 * Whatever a crash or an outage leaves there, any state-store sweeps up.
 */
export class Outbox {
  readonly #scripts: Scripts;
  readonly #writer: StreamWriter;
  readonly #courier: Courier;
  /** Messages to sessions that are waiting for their receipts, which can take longer than a sweep allows. */
  readonly #posting = new Map<string, Promise<void>>();
  readonly #log: Logger;
  readonly #hasAudience: () => Promise<boolean>;
  #watched = false;
  /** Results that their callers already have, for the tick that it takes to learn whether anybody else wants them. */
  readonly #undecided = new BusyMap<Address, Entry[]>();
  #published = new Map<number, string[]>();
  #stopped = false;
  readonly #running: Promise<void>;

  constructor(
    scripts: Scripts,
    writer: StreamWriter,
    courier: Courier,
    hasAudience: () => Promise<boolean>,
    log: Logger,
  ) {
    this.#hasAudience = hasAudience;
    this.#scripts = scripts;
    this.#writer = writer;
    this.#courier = courier;
    this.#log = log;
    this.#running = this.#run();
  }

  /** Takes an entry that has just been committed. */
  take(address: Address, entry: Entry): void {
    if (!entry.records.some(leavesByOutbox)) return;
    // Storing a result costs nearly a tenth of a short turn, which is wasted if its caller has it and the stream has no reader.
    if (!this.#watched && hasOnlyAwaitedResults(entry)) {
      listIn(this.#undecided, address).push(entry);
      return;
    }
    // A session's messages keep their order.
    for (const earlier of this.#undecided.get(address) ?? []) this.#publish(address, earlier);
    this.#undecided.delete(address);
    this.#publish(address, entry);
  }

  /** Asks after the commits were made, so a consumer that existed when one was made is sure to get it. */
  async #decide(): Promise<void> {
    const covered = new Set([...this.#undecided.values()].flat());
    this.#watched = await this.#hasAudience();
    for (const [address, entries] of this.#undecided) {
      while (entries[0] && (this.#watched || covered.has(entries[0]))) {
        const entry = entries.shift() as Entry;
        if (this.#watched) this.#publish(address, entry);
        else this.#markPublished(address, endOf(entry));
      }
      if (entries.length === 0) this.#undecided.delete(address);
    }
  }

  #publish(address: Address, entry: Entry, onFinished?: (published: boolean) => void): void {
    if (this.#writer.unacknowledged + this.#posting.size > MAX_UNACKNOWLEDGED) {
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
      if (record.type === "posted") {
        waiting++;
        this.#post(`${address} ${position}`, address, record).then(
          () => done(undefined),
          (error) => done(messageOf(error)),
        );
      }
      const message = outboxMessageOf(address, position, entry.at, record);
      if (!message) continue;
      waiting++;
      this.#writer.publish(message.subject, message.data, `${address} ${position}`, done);
    }
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    await this.#running;
    if (this.#undecided.size > 0) await this.#decide();
    await this.#clear().catch(this.#complain);
  }

  #post(id: string, address: Address, record: Posted<Payload>): Promise<void> {
    const posting =
      this.#posting.get(id) ?? this.#courier.deliver(address, record).finally(() => this.#posting.delete(id));
    this.#posting.set(id, posting);
    return posting;
  }

  #markPublished(address: Address, end: number): void {
    listIn(this.#published, partitionOf(address, this.#scripts.partitions)).push(`${address} ${end}`);
  }

  async #run(): Promise<void> {
    let sweeping: Promise<void> | undefined;
    for (let tick = 0; !this.#stopped; tick++) {
      await sleep(TICK_MS);
      if (this.#undecided.size > 0 || (this.#watched && tick % TICKS_PER_SWEEP === 0)) await this.#decide();
      if (tick % TICKS_PER_CLEAR === 0) await this.#clear().catch(this.#complain);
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
      const attempts = items.map((item) => {
        const [address, end] = item.toString().split(" ") as [Address, string];
        return this.#publishAgain(address, Number(end));
      });
      // One recipient that is slow to answer must not hold up the rest.
      const outcomes = await Promise.race([Promise.all(attempts), sleep(LEFT_BEHIND_MS, [false])]);
      if (outcomes.includes(false)) return;
    }
  }

  async #publishAgain(address: Address, end: number): Promise<boolean> {
    const [, [packed]] = await this.#scripts.onOwner<[number, Buffer[]]>("read", address, end - 1, 1);
    const entry = packed && unpackEntry(packed);
    if (entry && endOf(entry) === end) return new Promise((resolve) => this.#publish(address, entry, resolve));
    // Deleted with its session.
    this.#markPublished(address, end);
    return true;
  }
}
