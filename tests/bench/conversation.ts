import { MESSAGE_BYTES, messageAt } from "./messages.ts";
import type { Running } from "./systems/system.ts";
import { type Input, type Reply, STEP_BYTES, startOf } from "./turns.ts";

const RECENT_MESSAGES = 20;
/** A prime, so that sessions start at different messages. */
const STRIDE = 6151;

/** One session as its client sees it. It knows what the session must remember, and checks every reply. */
export class Conversation {
  static #made = 0;
  readonly #number = Conversation.#made++;
  readonly id = `session-${this.#number}`;
  readonly #system: Running;
  #heard = 0;
  #kept = 0;

  /** So that each system gets the same ids and the same messages. */
  static startOver(): void {
    Conversation.#made = 0;
  }

  static many(system: Running, count: number): Conversation[] {
    return Array.from({ length: count }, () => new Conversation(system));
  }

  constructor(system: Running) {
    this.#system = system;
  }

  /** Adds a message and keeps the last twenty. */
  chat(work?: Pick<Input, "steps" | "stallIn">): Promise<void> {
    return this.#send(1, { keep: RECENT_MESSAGES, ...work });
  }

  /** Adds to the history, and keeps all of it. Default: one message. */
  append(bytes = MESSAGE_BYTES): Promise<void> {
    return this.#send(bytes / MESSAGE_BYTES, {});
  }

  async #send(count: number, rest: Omit<Input, "messages">): Promise<void> {
    const first = this.#number * STRIDE;
    const messages = Array.from({ length: count }, (_, index) => messageAt(first + this.#heard + index));
    this.#heard += count;
    this.#kept = Math.min(this.#kept + count, rest.keep ?? Number.POSITIVE_INFINITY);
    const expected: Reply = {
      heard: this.#heard,
      kept: this.#kept,
      oldest: startOf(messageAt(first + this.#heard - this.#kept)),
      stepBytes: (rest.steps ?? 0) * STEP_BYTES,
    };
    const reply = await this.#system.turn(this.id, { messages, ...rest });
    for (const field in expected)
      if (reply?.[field] !== expected[field])
        throw new Error(`${this.id} replied ${JSON.stringify(reply)}, not ${JSON.stringify(expected)}`);
  }
}
