import { Duplex } from "node:stream";
import { timers } from "./timers.ts";

/** These describe the broker's connection, and not the one that the client reads from. */
const FRAMING = new Set(["connection", "keep-alive", "transfer-encoding"]);

const framed = (chunk: Uint8Array): Buffer =>
  Buffer.concat([Buffer.from(`${chunk.length.toString(16)}\r\n`), chunk, Buffer.from("\r\n")]);

/** What Node's HTTP client takes for a connection. It drops what is written, and plays a `Response` back as bytes. */
export class ResponseSocket extends Duplex {
  readonly connecting = false;
  timeout = 0;
  readonly #closing = new AbortController();
  #timer: unknown;

  /** Aborts when the client gives the connection up. */
  get signal(): AbortSignal {
    return this.#closing.signal;
  }

  async play({ status, statusText, headers, body }: Response): Promise<void> {
    const lines = [...headers].filter(([name]) => !FRAMING.has(name)).map(([name, value]) => `${name}: ${value}\r\n`);
    // Without framing, a body that is cut off would pass for a whole one.
    const isChunked = body !== null && !headers.has("content-length");
    if (isChunked) lines.push("transfer-encoding: chunked\r\n");
    this.#receive(Buffer.from(`HTTP/1.1 ${status} ${statusText}\r\n${lines.join("")}\r\n`, "latin1"));
    for await (const chunk of body ?? []) if (chunk.length > 0) this.#receive(isChunked ? framed(chunk) : chunk);
    if (isChunked) this.#receive(framed(new Uint8Array()));
    this.push(null);
  }

  /** The time-out counts silence, as a real socket's does, on the turn's own timers. */
  setTimeout(timeout: number, onTimeout?: () => void): this {
    this.timeout = timeout;
    if (onTimeout) this.once("timeout", onTimeout);
    this.#restartTimer();
    return this;
  }

  setNoDelay(): this {
    return this;
  }

  setKeepAlive(): this {
    return this;
  }

  ref(): this {
    return this;
  }

  unref(): this {
    return this;
  }

  override _read(): void {}

  override _write(_chunk: unknown, _encoding: string, done: () => void): void {
    this.#restartTimer();
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    timers.clearTimeout(this.#timer);
    this.#closing.abort();
    done(error);
  }

  #receive(bytes: Uint8Array): void {
    this.#restartTimer();
    this.push(bytes);
  }

  #restartTimer(): void {
    timers.clearTimeout(this.#timer);
    if (this.timeout > 0 && !this.destroyed) this.#timer = timers.setTimeout(() => this.emit("timeout"), this.timeout);
  }
}
