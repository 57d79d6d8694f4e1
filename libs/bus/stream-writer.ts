import { headers, type Msg } from "@nats-io/transport-node";
import { subjects } from "../protocol/subjects.ts";
import type { Bus } from "./bus.ts";
import { Pending } from "./pending.ts";

const ACK_TIMEOUT_MS = 2000;
/** An acknowledgement starts `{"stream"`, and a refusal `{"error"`. */
const LETTER_E = 0x65;

/** Why JetStream did not store a message, from its reply; undefined if it did. */
export function publishFailureOf(reply: Msg): string | undefined {
  if (reply.data.length === 0) return "no stream takes this subject";
  return reply.data[2] === LETTER_E ? reply.json<{ error: { description: string } }>().error.description : undefined;
}

type Done = (failure: string | undefined) => void;

/** Publishes to streams with a callback for each acknowledgement, at a fraction of the cost of a promise and a timer. */
export class StreamWriter {
  readonly #bus: Bus;
  readonly #acks: string;
  readonly #pending = new Pending<Done>((done) => done("JetStream did not answer"));

  constructor(bus: Bus) {
    this.#bus = bus;
    this.#acks = `${subjects.acks(bus.id)}.`;
    bus.subscribe(`${this.#acks}*`, (reply) => {
      this.#pending.take(Number(reply.subject.slice(this.#acks.length)))?.(publishFailureOf(reply));
    });
  }

  get unacknowledged(): number {
    return this.#pending.size;
  }

  /** The stream drops a second message with the same `id` that arrives within its duplicate window. */
  publish(subject: string, data: Uint8Array, id: string, done: Done): void {
    const header = headers();
    header.set("Nats-Msg-Id", id);
    this.#bus.publish(subject, data, { headers: header, reply: this.#acks + this.#pending.add(done, ACK_TIMEOUT_MS) });
  }
}
