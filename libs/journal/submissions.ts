import type { Bus } from "../bus/bus.ts";
import { publishFailureOf } from "../bus/stream-writer.ts";
import { type Address, partitionOf } from "../protocol/address.ts";
import { BusyMap } from "../protocol/busy-map.ts";
import { encode } from "../protocol/codec.ts";
import { DormouseError, errorOf } from "../protocol/errors.ts";
import { type GatewayTask, type Handover, isRefusal, type Notice, type Receipt } from "../protocol/fleet.ts";
import type { Payload } from "../protocol/payload.ts";
import type { Ended, Purpose } from "../protocol/records.ts";
import { FORMAT_VERSION, publicSubjects, subjects } from "../protocol/subjects.ts";
import type { TaskKey } from "../protocol/task-key.ts";
import { watchOwners } from "./owners.ts";

const SWEEP_MS = 50;
const FIRST_REPEAT_MS = 1000;
const GIVE_UP_MS = 20_000;
/** How long to count on the node for the result, before the caller of `submit` turns to the journal. */
const RESULT_MS = 2000;

export interface Submission {
  address: Address;
  key: TaskKey;
  trace: string;
  input: Payload;
  /** Left out for a task with nothing special about it. */
  purpose?: Purpose;
  waitMs: number;
}

/** A receipt, or the result if that came first. With neither the task has ended, and its result is in the journal. */
export type Outcome = { receipt?: Receipt; ended?: Ended<Payload> };

interface Ticket {
  key: TaskKey;
  address: Address;
  message: GatewayTask;
  attempts: number;
  startedAt: number;
  repeatAfterMs: number;
  resultWithinMs: number;
  receipt: Receipt | undefined;
  resolve(outcome: Outcome): void;
  reject(error: Error): void;
}

/**
 * Sends tasks until the journal's receipt comes. Since the sender keeps each until then, a first attempt can go
 * straight to its scheduler; repeats, and tasks that no scheduler is there for, queue in the stream. JetStream's own acknowledgement proves nothing,
 * since it is sent before the disk has the message; it is only read to learn that the stream is full.
 */
export class Submissions {
  partitions = 0;
  readonly #bus: Bus;
  readonly #acks: string;
  readonly #ownerOf: (partition: number) => string | undefined;
  readonly #tickets = new BusyMap<number, Ticket>();
  #lastTicket = 0;

  constructor(bus: Bus) {
    this.#bus = bus;
    this.#ownerOf = watchOwners(bus);
    this.#acks = `${subjects.taskAcks(bus.id)}.`;
    bus.listen<Notice>(subjects.gateway(bus.id), (notice) => this.#noticed(notice));
    bus.subscribe(`${this.#acks}*`, (reply) => {
      const failure = reply.data.length > 0 && publishFailureOf(reply);
      if (!failure) return;
      const number = Number(reply.subject.slice(this.#acks.length));
      // A task that was sent before may be on its way all the same, and gets its receipt.
      if (this.#tickets.get(number)?.attempts !== 1) return;
      this.#take(number)?.reject(new DormouseError("unavailable", `the task queue refused the task: ${failure}`));
    });
    bus.onConnectionChange((connected) => {
      for (const [number, ticket] of this.#tickets) if (connected && !ticket.receipt) this.#publish(number, ticket);
    });
    setInterval(() => this.#sweep(), SWEEP_MS).unref();
  }

  submit({ address, key, trace, input, purpose, waitMs }: Submission): Promise<Outcome> {
    const number = ++this.#lastTicket;
    const message: GatewayTask = [FORMAT_VERSION, key, trace, input, this.#bus.id, number, waitMs > 0, purpose ?? null];
    return new Promise((resolve, reject) => {
      const ticket: Ticket = {
        key,
        address,
        message,
        attempts: 0,
        startedAt: performance.now(),
        repeatAfterMs: FIRST_REPEAT_MS,
        resultWithinMs: Math.min(waitMs, RESULT_MS),
        receipt: undefined,
        resolve,
        reject,
      };
      this.#tickets.set(number, ticket);
      this.#bus.awaited++;
      this.#publish(number, ticket);
    });
  }

  #publish(number: number, ticket: Ticket): void {
    const { address, message } = ticket;
    const partition = partitionOf(address, this.partitions);
    const owner = ++ticket.attempts === 1 && this.#ownerOf(partition);
    if (owner) this.#bus.send(subjects.scheduler(owner), [address, message] satisfies Handover);
    else this.#bus.publish(publicSubjects.tasks(partition, address), encode(message), { reply: this.#acks + number });
  }

  #noticed({ ticket: number, key, verdict, ended }: Notice): void {
    const ticket = this.#tickets.get(number);
    if (ticket?.key !== key) return;
    if (verdict && isRefusal(verdict)) {
      // A refusal of a repeat does not undo the receipt of the first.
      if (!ticket.receipt) this.#take(number)?.reject(errorOf(verdict));
    } else if (verdict && ticket.resultWithinMs > 0) {
      if (!ticket.receipt) this.#bus.awaited--;
      ticket.receipt = verdict;
    } else this.#take(number)?.resolve({ receipt: verdict, ended });
  }

  #sweep(): void {
    const now = performance.now();
    for (const [number, ticket] of this.#tickets) {
      const age = now - ticket.startedAt;
      if (ticket.receipt) {
        if (age >= ticket.resultWithinMs) this.#take(number)?.resolve({ receipt: ticket.receipt });
      } else if (age >= GIVE_UP_MS) {
        const message =
          "the fleet did not confirm the task in time, and may still run it: send it again with the same Idempotency-Key";
        this.#take(number)?.reject(new DormouseError("unavailable", message));
      } else if (age >= ticket.repeatAfterMs) {
        ticket.repeatAfterMs *= 2;
        this.#publish(number, ticket);
      }
    }
  }

  #take(number: number): Ticket | undefined {
    const ticket = this.#tickets.get(number);
    this.#tickets.delete(number);
    if (ticket && !ticket.receipt) this.#bus.awaited--;
    return ticket;
  }
}
