import { batchesOf, type FileRange, type StoredFile, TRANSFER_WINDOW } from "../protocol/code-guest.ts";
import { digestOf } from "../protocol/task-key.ts";
import { type FileChange, type FilePath, PACK_BYTES, type Piece } from "../protocol/workspace.ts";
import { type Packs, PackWriter } from "./packs.ts";
import type { PieceIndex } from "./piece-index.ts";
import type { Patience, SupervisorLink } from "./supervisor-link.ts";

/** Keeps a request for many tiny files small. */
const LEAST_RANGE_WEIGHT = 1024;

/** Brings files' bytes from a sandbox into packs. A new piece's hash is always the node's own. */
export class Upload {
  readonly #link: SupervisorLink;
  readonly #patience: Patience;
  readonly #index: PieceIndex;
  readonly #writer: PackWriter;
  readonly #added = new Map<string, Piece>();

  constructor(link: SupervisorLink, patience: Patience, index: PieceIndex, packs: Packs) {
    this.#link = link;
    this.#patience = patience;
    this.#index = index;
    this.#writer = new PackWriter(packs);
  }

  /** Reads the pieces that these changes name and the tree lacks. */
  async addMissing(changes: FileChange[]): Promise<void> {
    const missing = new Map<string, FileRange>();
    for (const [path, entry] of changes) {
      if (entry?.kind !== "file") continue;
      for (const [index, [hash, size]] of entry.pieces.entries())
        if (!this.#find(hash, size)) missing.set(hash, [path, index * PACK_BYTES, size]);
    }
    for await (const [[, , length], data] of this.#read(missing.values()))
      if (data.length === length) await this.#add(data);
  }

  /** The file with its pieces' places, or nothing if the bytes that came were not those that the scan saw. */
  locate(file: StoredFile): StoredFile | undefined {
    const pieces = file.pieces.map(([hash, size]) => this.#find(hash, size));
    return pieces.every((piece) => piece !== undefined) ? { ...file, pieces } : undefined;
  }

  /** Takes a file as it is now, in one pass. Null if it has gone, and undefined if it has outgrown `room`. */
  async retake(path: FilePath, room: number): Promise<StoredFile | null | undefined> {
    const pinned = await this.#link.call("pin", { path }, this.#patience);
    if (!pinned) return null;
    const { mode, mtime, size } = pinned;
    if (size > room) return undefined;
    const ranges: FileRange[] = [];
    for (let at = 0; at < size; at += PACK_BYTES) ranges.push([path, at, Math.min(PACK_BYTES, size - at)]);
    const pieces: Piece[] = [];
    for await (const [, data] of this.#read(ranges)) {
      if (data.length > 0) pieces.push(this.#find(digestOf(data), data.length) ?? (await this.#add(data)));
      if (data.length < PACK_BYTES) break;
    }
    return { kind: "file", mode, mtime, pieces };
  }

  /** Resolves once every piece is durable and names its pack. */
  finish(): Promise<void> {
    return this.#writer.finish();
  }

  #find(hash: string, size: number): Piece | undefined {
    const added = this.#added.get(hash);
    return added?.[1] === size ? added : this.#index.find(hash, size);
  }

  async #add(data: Uint8Array): Promise<Piece> {
    const piece = await this.#writer.add(data);
    this.#added.set(piece[0], piece);
    return piece;
  }

  async *#read(wanted: Iterable<FileRange>): AsyncGenerator<[FileRange, Uint8Array]> {
    const reads: Promise<[FileRange, Uint8Array][]>[] = [];
    for (const ranges of batchesOf(wanted, ([, , length]) => Math.max(length, LEAST_RANGE_WEIGHT), PACK_BYTES)) {
      const read = this.#readBatch(ranges);
      read.catch(() => {});
      if (reads.push(read) >= TRANSFER_WINDOW) yield* await (reads.shift() as typeof read);
    }
    for (const read of reads) yield* await read;
  }

  async #readBatch(ranges: FileRange[]): Promise<[FileRange, Uint8Array][]> {
    const parts = await this.#link.call("read", { ranges }, this.#patience);
    return ranges.map((range, index) => {
      const data = parts[index];
      if (!data || data.length > range[2]) throw this.#link.condemn("sent other bytes than were asked for");
      return [range, data];
    });
  }
}
