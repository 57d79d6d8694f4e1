import type { JsMsg } from "@nats-io/jetstream";
import type { Logger } from "pino";
import type { Bus } from "../../libs/bus/bus.ts";
import { StreamWriter } from "../../libs/bus/stream-writer.ts";
import { encodePublic } from "../../libs/journal/public-message.ts";
import { tenantOf } from "../../libs/protocol/address.ts";
import type { Refusal } from "../../libs/protocol/errors.ts";
import { isRefusal, type Notice, type Verdict } from "../../libs/protocol/fleet.ts";
import { publicSubjects, subjects } from "../../libs/protocol/subjects.ts";
import { type TaskKey, taskIdOf } from "../../libs/protocol/task-key.ts";
import { hasEnded } from "../../libs/protocol/task-status.ts";
import { receiptOf } from "../../libs/session/public.ts";
import type { Delivery } from "./intake.ts";

/** How much of a rejected message is kept with its reason. */
const EXCERPT_BYTES = 64 * 1024;
const USABLE_TOKEN = /^[A-Za-z0-9_-]{1,1024}$/;

/** Tells a task's sender what became of it, and then lets JetStream forget it. */
export class Settlement {
  readonly #bus: Bus;
  readonly #log: Logger;
  readonly #writer: StreamWriter;

  constructor(bus: Bus, log: Logger) {
    this.#bus = bus;
    this.#log = log;
    this.#writer = new StreamWriter(bus);
  }

  /** `waits`: the sender's gateway gets the result from the node. */
  settle(delivery: Delivery, verdict: Verdict, waits = false): void {
    const { message, address, sender } = delivery;
    const key = sender.key as TaskKey;
    if (sender.gateway) {
      const hasResult = waits && !isRefusal(verdict) && hasEnded(verdict);
      const notice: Notice = { ticket: sender.gateway.ticket, key, verdict };
      if (!hasResult) this.#bus.send(subjects.gateway(sender.gateway.gateway), notice);
      message?.ack();
    } else if (isRefusal(verdict)) {
      this.#reject(delivery, message as JsMsg, verdict);
    } else {
      if (sender.receipt)
        this.#sendReceipt(delivery, encodePublic(receiptOf(address, key, verdict.trace, verdict.status), sender.json));
      message?.ack();
    }
  }

  /** A program may not be listening, so its task is only forgotten once the refusal is in a stream. */
  #reject(delivery: Delivery, message: JsMsg, error: Refusal): void {
    const { sender } = delivery;
    const address = delivery.address
      .split(".")
      .map((token) => (USABLE_TOKEN.test(token) ? token : "_"))
      .join(".");
    const body = { task_id: sender.key && taskIdOf(address, sender.key), status: "rejected", error };
    const letter = { ...body, subject: message.subject, message: message.data.subarray(0, EXCERPT_BYTES) };
    const id = `rejected ${message.seq} ${message.info.timestampNanos}`;
    this.#writer.publish(publicSubjects.rejected(address), encodePublic(letter, sender.json), id, (failure) => {
      // Left unacknowledged, it is delivered again.
      if (failure) return this.#log.warn({ reason: failure }, "could not record a rejected task");
      this.#sendReceipt({ ...delivery, address }, encodePublic(body, sender.json));
      message.ack();
    });
  }

  #sendReceipt({ address, sender }: Delivery, data: Uint8Array): void {
    if (sender.receipt) this.#bus.publish(publicSubjects.receipts(tenantOf(address), sender.receipt), data);
  }
}
