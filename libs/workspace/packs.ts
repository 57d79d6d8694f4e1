/** Files' bytes, to and from packs. Small files share one, so that a thousand of them are not a thousand objects. */

import { DormouseError } from "../protocol/errors.ts";
import { digestOf } from "../protocol/task-key.ts";
import { PACK_BYTES, type PackOwner, type PackStore, type Piece } from "../protocol/workspace.ts";
import { noteMoved } from "../transfer/garbage.ts";

/** Packs in flight at once, which with their size bounds the memory of a transfer. */
const WINDOW = 4;

/** One session's packs. */
export interface Packs extends PackOwner {
  store: Pick<PackStore, "putPack" | "readPack">;
}

/** Use it from one task at a time. */
export class PackWriter {
  readonly #packs: Packs;
  readonly #uploads: Promise<void>[] = [];
  /** Pieces that it has already taken, by hash. */
  readonly #known = new Map<string, Piece>();
  #open: { piece: Piece; data: Uint8Array }[] = [];
  #openBytes = 0;

  constructor(packs: Packs) {
    this.#packs = packs;
  }

  /** Takes up to `PACK_BYTES`, which must not change after. The piece names its pack only once `finish` has resolved. */
  async add(data: Uint8Array): Promise<Piece> {
    const hash = digestOf(data);
    const known = this.#known.get(hash);
    if (known) return known;
    const piece: Piece = [hash, data.length, hash, 0];
    this.#known.set(hash, piece);
    if (data.length === PACK_BYTES) {
      await this.#upload(hash, data);
      return piece;
    }
    if (this.#openBytes + data.length > PACK_BYTES) await this.#seal();
    piece[3] = this.#openBytes;
    this.#open.push({ piece, data });
    this.#openBytes += data.length;
    return piece;
  }

  /** Cuts a whole file into pieces. */
  async addFile(content: Iterable<Uint8Array> | AsyncIterable<Uint8Array>): Promise<Piece[]> {
    const pieces: Piece[] = [];
    let held: Uint8Array[] = [];
    let heldBytes = 0;
    for await (let data of content) {
      while (heldBytes + data.length >= PACK_BYTES) {
        const cut = PACK_BYTES - heldBytes;
        pieces.push(await this.add(Buffer.concat([...held, data.subarray(0, cut)])));
        [held, heldBytes, data] = [[], 0, data.subarray(cut)];
      }
      if (data.length > 0) held.push(data);
      heldBytes += data.length;
    }
    if (heldBytes > 0) pieces.push(await this.add(Buffer.concat(held)));
    return pieces;
  }

  /** Resolves once every piece is durable. */
  async finish(): Promise<void> {
    await this.#seal();
    await Promise.all(this.#uploads.splice(0));
  }

  async #seal(): Promise<void> {
    const open = this.#open;
    if (open.length === 0) return;
    [this.#open, this.#openBytes] = [[], 0];
    const data = Buffer.concat(open.map(({ data }) => data));
    const pack = digestOf(data);
    for (const { piece } of open) piece[2] = pack;
    await this.#upload(pack, data);
  }

  async #upload(pack: string, data: Uint8Array): Promise<void> {
    if (this.#uploads.length >= WINDOW) await this.#uploads.shift();
    const { store, address, origin } = this.#packs;
    noteMoved(data.length);
    this.#uploads.push(awaitedLater(store.putPack({ address, origin, pack, data })));
  }
}

function awaitedLater<Result>(promise: Promise<Result>): Promise<Result> {
  promise.catch(() => {});
  return promise;
}

async function readRun({ store, address, origin }: Packs, run: Piece[]): Promise<Uint8Array[]> {
  const offset = run.reduce((first, [, , , at]) => Math.min(first, at), PACK_BYTES);
  const length = run.reduce((last, [, size, , at]) => Math.max(last, at + size), 0) - offset;
  const pack = (run[0] as Piece)[2];
  noteMoved(length);
  const bytes = await store.readPack({ address, origin, pack, offset, length });
  return run.map(([hash, size, , at]) => {
    const data = bytes?.subarray(at - offset, at - offset + size);
    if (data && digestOf(data) === hash) return data;
    throw new DormouseError("not_found", `the workspace's pack ${pack} is missing from storage, or damaged`);
  });
}

/** Gives each piece's bytes, in order, checked against its hash. Neighbours in one pack cost one read. */
export async function* readPieces(packs: Packs, pieces: Iterable<Piece>): AsyncGenerator<Uint8Array> {
  const reads: Promise<Uint8Array[]>[] = [];
  let run: Piece[] = [];
  let runBytes = 0;
  for (const piece of pieces) {
    // A file can repeat one piece without end.
    if (run[0] && (run[0][2] !== piece[2] || runBytes >= PACK_BYTES)) {
      if (reads.push(awaitedLater(readRun(packs, run))) >= WINDOW) yield* await (reads.shift() as (typeof reads)[0]);
      [run, runBytes] = [[], 0];
    }
    run.push(piece);
    runBytes += piece[1];
  }
  if (run.length > 0) reads.push(awaitedLater(readRun(packs, run)));
  for (const read of reads) yield* await read;
}

export async function readWhole(packs: Packs, pieces: Piece[]): Promise<Buffer> {
  const parts: Uint8Array[] = [];
  for await (const data of readPieces(packs, pieces)) parts.push(data);
  return Buffer.concat(parts);
}
