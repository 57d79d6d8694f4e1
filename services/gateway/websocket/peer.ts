import { once } from "node:events";
import type { Socket } from "node:net";
import type { Logger } from "pino";
import type { WebSocket } from "ws";

export const PING_MS = 15_000;
/** How long a peer may take nothing while more is waiting for it. */
const STALL_MS = 5000;
/** A large frame leaves in pieces, so that a peer on a thin line is seen to make progress. */
const PIECE_BYTES = 64 * 1024;
const TOO_SLOW = 4008;

/** The other end of a WebSocket. Writes no faster than it reads, and drops it when it stops reading or answering. */
export class Peer {
  readonly #socket: WebSocket;
  readonly #stream: Socket;
  readonly #log: Logger;
  readonly #closing = new AbortController();
  /** Aborted once nothing more can be sent. */
  readonly closed: AbortSignal = this.#closing.signal;
  #lastWrite: Promise<void> = Promise.resolve();
  #drains = 0;

  constructor(socket: WebSocket, stream: Socket, log: Logger) {
    this.#log = log;
    this.#socket = socket;
    this.#stream = stream;
    // Any byte is a sign of life, since a pong can be stuck behind a large frame in either direction.
    let signs = -1;
    const pings = setInterval(() => {
      const before = signs;
      signs = stream.bytesRead + this.#drains;
      if (signs === before) socket.terminate();
      else socket.ping();
    }, PING_MS);
    // A frame that is too large or breaks the protocol: the library has closed with the code that says so.
    socket.on("error", () => this.#closing.abort());
    socket.on("close", () => {
      clearInterval(pings);
      this.#closing.abort();
    });
  }

  /** Calls `render` only once there is room, so that frames wait their turn in the journal and not in memory. */
  send(render: () => string | Promise<string>): Promise<void> {
    const written = this.#lastWrite.then(async () => {
      if (!this.closed.aborted) await this.#write(Buffer.from(await render()));
    });
    this.#lastWrite = written.catch(() => {});
    return written;
  }

  close(code: number, reason: string): void {
    this.#socket.close(code, reason);
    this.#closing.abort();
  }

  async #write(bytes: Buffer): Promise<void> {
    for (let start = 0; start < bytes.length && !this.closed.aborted; start += PIECE_BYTES) {
      const end = start + PIECE_BYTES;
      this.#socket.send(bytes.subarray(start, end), { binary: false, fin: end >= bytes.length });
      if (this.#stream.writableLength > PIECE_BYTES) await this.#drained();
    }
  }

  /** Reads no frames meanwhile, since each would add an answer to those that wait. */
  async #drained(): Promise<void> {
    this.#socket.pause();
    const stall = setTimeout(() => {
      this.#log.info("dropped a WebSocket that stopped reading");
      this.close(TOO_SLOW, "too slow: follow again after your last event");
    }, STALL_MS);
    await once(this.#stream, "drain", { signal: this.closed }).catch(() => {});
    clearTimeout(stall);
    this.#drains++;
    this.#socket.resume();
  }
}
