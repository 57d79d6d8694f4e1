/** Byte streams that share a code sandbox's channel. Each has flow control of its own, so a slow one holds up no other. */

import { Duplex } from "node:stream";

/** What a lane may have sent that its reader has not asked for. */
export const WINDOW_BYTES = 256 * 1024;
export const CHUNK_BYTES = 64 * 1024;
/** Charged for each chunk, so that the window bounds their number too. */
const CHUNK_OVERHEAD = 512;

export type LaneMessage =
  | { type: "data"; lane: number; data: Uint8Array }
  | { type: "credit"; lane: number; bytes: number }
  /** After `end` the sender still reads. After `close` it is gone. */
  | { type: "end" | "close"; lane: number };

export class Lane extends Duplex {
  readonly id: number;
  readonly #send: (message: LaneMessage) => void;
  readonly #overdraft: number;
  #credit = WINDOW_BYTES;
  #owed = 0;
  #unsent: { data: Uint8Array; done: () => void } | undefined;
  #peer: "open" | "ended" | "closed" = "open";

  constructor(id: number, send: (message: LaneMessage) => void, overdraft: number) {
    super();
    this.id = id;
    this.#send = send;
    this.#overdraft = overdraft;
  }

  /** Throws if the peer breaks the rules. */
  receive(message: LaneMessage): void {
    if (this.#peer === "closed") return;
    if (message.type === "credit") this.#grant(message.bytes);
    else if (message.type === "data") this.#take(message.data);
    else if (message.type === "close") this.closeByPeer();
    else {
      this.#peer = "ended";
      this.push(null);
    }
  }

  /** What has arrived can still be read. What is written from now on is dropped. */
  closeByPeer(): void {
    if (this.#peer === "closed") return;
    this.#peer = "closed";
    this.overdraw();
    if (this.readableEnded) this.destroy();
    else this.once("end", () => this.destroy());
    this.push(null);
    this.read(0);
  }

  /** Stops waiting for credit. The peer must have opened the lane with an overdraft for all that is left. */
  overdraw(): void {
    this.#grant(Number.POSITIVE_INFINITY);
  }

  override _read(): void {
    if (this.#owed < WINDOW_BYTES / 2) return;
    this.#tell({ type: "credit", lane: this.id, bytes: this.#owed });
    this.#owed = 0;
  }

  override _write(data: Buffer, _encoding: string, done: () => void): void {
    this.#unsent = { data, done };
    this.#grant(0);
  }

  override _writev(chunks: { chunk: Buffer }[], done: () => void): void {
    this._write(Buffer.concat(chunks.map(({ chunk }) => chunk)), "buffer", done);
  }

  override _final(done: () => void): void {
    this.#tell({ type: "end", lane: this.id });
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#tell({ type: "close", lane: this.id });
    this.#peer = "closed";
    done(error);
  }

  #tell(message: LaneMessage): void {
    if (this.#peer !== "closed") this.#send(message);
  }

  #take(data: Uint8Array): void {
    if (this.#peer === "ended") throw new Error("data came after the end of its stream");
    if (this.#owed >= WINDOW_BYTES + this.#overdraft) throw new Error("data came without credit");
    this.#owed += data.length + CHUNK_OVERHEAD;
    // A copy, or a byte could keep a whole frame alive.
    this.push(Buffer.from(data));
  }

  #grant(bytes: number): void {
    this.#credit += bytes;
    const unsent = this.#unsent;
    if (!unsent) return;
    while (unsent.data.length > 0) {
      if (this.#credit <= 0) return;
      const data = unsent.data.subarray(0, CHUNK_BYTES);
      unsent.data = unsent.data.subarray(data.length);
      this.#credit -= data.length + CHUNK_OVERHEAD;
      this.#tell({ type: "data", lane: this.id, data });
    }
    this.#unsent = undefined;
    unsent.done();
  }
}

/** One end's lanes. The node numbers its own upwards from 1, and the supervisor downwards from -1. */
export class Lanes {
  readonly #open = new Map<number, Lane>();
  readonly #send: (message: LaneMessage) => void;

  constructor(send: (message: LaneMessage) => void) {
    this.#send = send;
  }

  open(id: number, overdraft = 0): Lane {
    if (this.#open.has(id)) throw new Error("a stream was opened twice");
    const lane = new Lane(id, this.#send, overdraft);
    this.#open.set(id, lane);
    // Only its own user destroys it with an error, which is no reason to end the process.
    return lane.on("error", () => {}).once("close", () => this.#open.delete(id));
  }

  /** A lane that this end has closed may still have messages on their way. */
  receive(message: LaneMessage): void {
    this.#open.get(message.lane)?.receive(message);
  }

  destroy(): void {
    for (const lane of this.#open.values()) lane.destroy();
  }
}
