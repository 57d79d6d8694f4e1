import { randomBytes } from "node:crypto";
import { connect, type Msg, type NatsConnection, type PublishOptions } from "@nats-io/transport-node";
import type { Logger } from "pino";
import { BusyMap } from "../protocol/busy-map.ts";
import { decodeAll, encode } from "../protocol/codec.ts";
import { DormouseError, messageOf } from "../protocol/errors.ts";

/** Messages are joined up to this size, and a single one is at most about 900 KB. */
const BATCH_BYTES = 256 * 1024;
/**
 * With this many answers outstanding the fleet is short of CPU, not of work. Messages then wait a moment for
 * company, since a write, a wake-up or an fsync costs more than the messages that it carries.
 */
const CROWD = 16;
const CROWDED_DELAY_MS = 2;
/** They leave once they are this share of all that is outstanding, so that no service stands idle meanwhile. */
const CONVOYS = 3;
const NEEDED_PAYLOAD_BYTES = 1024 * 1024;

interface Batch {
  parts: Uint8Array[];
  bytes: number;
  reply: string | undefined;
}

type Outgoing = [subject: string, data: Uint8Array, options: PublishOptions | undefined];

export type Unsubscribe = () => void;

/**
 * A service's connection to NATS. All that one turn of the event loop sends leaves in one write, and messages to
 * one subject travel as one. Nothing is buffered while the connection is down: every sender retries by itself.
 */
export class Bus {
  /** Tells this process from all others in subjects. */
  readonly id = randomBytes(12).toString("base64url");
  readonly connection: NatsConnection;
  connected = true;
  /** How many answers this process is waiting for. Whoever waits for one keeps it up to date. */
  awaited = 0;
  readonly #log: Logger;
  readonly #batches = new BusyMap<string, Batch>();
  readonly #sent: Outgoing[] = [];
  readonly #published: Outgoing[] = [];
  #queued = 0;
  #delay: NodeJS.Timeout | undefined;
  #flushing = false;
  readonly #listeners = new Set<(connected: boolean) => void>();

  private constructor(connection: NatsConnection, log: Logger) {
    this.connection = connection;
    this.#log = log;
    void this.#watch();
  }

  /** Waits for the server if it is not up yet. */
  static async connect(url: string, name: string, log: Logger): Promise<Bus> {
    const { host, protocol, username, password } = new URL(url);
    const [user, pass] = [username, password].map(decodeURIComponent);
    const waiting = setInterval(() => log.warn({ host }, "waiting for NATS"), 3000);
    const connection = await connect({
      servers: host,
      name,
      ...(pass ? { user, pass } : user ? { token: user } : {}),
      ...(protocol === "tls:" && { tls: {} }),
      waitOnFirstConnect: true,
      maxReconnectAttempts: -1,
      reconnectTimeWait: 100,
      reconnectJitter: 50,
      reconnectJitterTLS: 50,
      pingInterval: 2000,
      maxPingOut: 5,
      noAsyncTraces: true,
    })
      .catch((cause) => {
        throw new DormouseError("invalid_config", `NATS at ${host} refused the connection: ${messageOf(cause)}`);
      })
      .finally(() => clearInterval(waiting));
    const allowed = connection.info?.max_payload ?? 0;
    if (allowed < NEEDED_PAYLOAD_BYTES) {
      throw new DormouseError("invalid_config", `NATS has max_payload ${allowed}: set it to 1MB, its default, or more`);
    }
    return new Bus(connection, log);
  }

  /** Publishes bytes as they are. */
  publish(subject: string, data: Uint8Array, options?: PublishOptions): void {
    this.#published.push([subject, data, options]);
    this.#flushSoon();
  }

  /** Sends a message to whoever `listen`s on the subject. */
  send(subject: string, message: unknown, reply?: string): void {
    const bytes = encode(message);
    let batch = this.#batches.get(subject);
    if (batch && batch.bytes + bytes.length > BATCH_BYTES) {
      this.#close(subject, batch);
      batch = undefined;
    }
    if (!batch) {
      batch = { parts: [], bytes: 0, reply };
      this.#batches.set(subject, batch);
    }
    batch.parts.push(bytes);
    batch.bytes += bytes.length;
    this.#flushSoon();
  }

  subscribe(subject: string, onMessage: (message: Msg) => void, queue?: string): Unsubscribe {
    const subscription = this.connection.subscribe(subject, {
      queue,
      callback: (error, message) => {
        try {
          if (error) throw error;
          onMessage(message);
        } catch (err) {
          this.#log.error({ err, subject }, "could not handle a message");
        }
      },
    });
    return () => subscription.unsubscribe();
  }

  listen<Message>(subject: string, onMessage: (message: Message, reply?: string) => void, queue?: string): Unsubscribe {
    const each = ({ data, reply }: Msg): void => {
      for (const message of decodeAll<Message>(data)) onMessage(message, reply);
    };
    return this.subscribe(subject, each, queue);
  }

  onConnectionChange(listener: (connected: boolean) => void): Unsubscribe {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** Sends what is queued, if the server is there to take it. */
  async close(): Promise<void> {
    this.#flush();
    if (this.connected) await this.connection.flush().catch(() => {});
    await this.connection.close();
  }

  #close(subject: string, { parts, bytes, reply }: Batch): void {
    const data = parts.length === 1 ? (parts[0] as Uint8Array) : Buffer.concat(parts, bytes);
    this.#sent.push([subject, data, reply === undefined ? undefined : { reply }]);
  }

  #flushSoon(): void {
    if (this.awaited >= CROWD) {
      if (++this.#queued >= this.awaited / CONVOYS) this.#flush();
      else this.#delay ??= setTimeout(() => this.#flush(), CROWDED_DELAY_MS);
    } else if (!this.#flushing) {
      this.#flushing = true;
      setImmediate(() => this.#flush());
    }
  }

  #flush(): void {
    clearTimeout(this.#delay);
    this.#delay = undefined;
    this.#flushing = false;
    this.#queued = 0;
    for (const [subject, batch] of this.#batches) this.#close(subject, batch);
    this.#batches.clear();
    // Calls and answers go first: somebody is waiting for them, and the server works in order.
    const outgoing = this.#sent.splice(0).concat(this.#published.splice(0));
    if (!this.connected || this.connection.isClosed()) return;
    for (const [subject, data, options] of outgoing) {
      try {
        this.connection.publish(subject, data, options);
      } catch (err) {
        this.#log.error({ err, subject, bytes: data.length }, "could not publish");
      }
    }
  }

  async #watch(): Promise<void> {
    for await (const status of this.connection.status()) {
      if (status.type === "error") this.#log.error({ err: status.error }, "NATS reported an error");
      if (status.type !== "disconnect" && status.type !== "reconnect") continue;
      this.connected = status.type === "reconnect";
      this.#log.warn(this.connected ? "NATS is back" : "lost NATS");
      for (const listener of this.#listeners) listener(this.connected);
    }
  }
}
