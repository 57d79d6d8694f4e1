import { setTimeout as sleep } from "node:timers/promises";
import type { RawMember } from "../../../libs/backup/file.ts";
import { memberOf } from "../../../libs/backup/members.ts";
import { isUnavailable, within } from "../../../libs/bus/retry.ts";
import { bytesOf } from "../../../libs/journal/blobs.ts";
import { endOf, uncompressed, unpackEntry } from "../../../libs/journal/packing.ts";
import { type Address, partsOf } from "../../../libs/protocol/address.ts";
import { decode } from "../../../libs/protocol/codec.ts";
import { DormouseError } from "../../../libs/protocol/errors.ts";
import { type BlobRef, chunkCountOf, isBlob } from "../../../libs/protocol/payload.ts";
import { type Entry, payloadOf, type Restoration, type StoredRecord } from "../../../libs/protocol/records.ts";
import type { SessionImage, SessionInfo } from "../../../libs/protocol/store.ts";
import { digestOf } from "../../../libs/protocol/task-key.ts";
import { type FileChange, PACK_BYTES, type Piece } from "../../../libs/protocol/workspace.ts";
import { openParcel } from "../../../libs/workspace/parcel.ts";
import { mapAhead } from "./ahead.ts";
import type { BackupContext } from "./calls.ts";
import type { InTransit } from "./in-transit.ts";
import { parcelIn } from "./relocate.ts";

const RECHECK_MS = 50;
const READS_AT_ONCE = 4;
/** A page of compressed entries can hold much more than a member may. */
const ENTRY_BYTES_IN_MEMBER = 256 * 1024;

type Opened = { info: SessionInfo; image: SessionImage };
type Members = AsyncGenerator<RawMember>;

const piecesIn = (changes: FileChange[]): Piece[] =>
  changes.flatMap(([, entry]) => (entry?.kind === "file" ? entry.pieces : []));

const gapAfter = (position: number): DormouseError =>
  new DormouseError("not_found", `its journal has no record after position ${position}`);

/** Opens a session once it has no turn to run, or as it is after `waitMs`. */
export async function openAtRest({ store }: BackupContext, address: Address, waitMs: number): Promise<Opened | null> {
  for (const hasTime = within(waitMs); ; ) {
    const opened = await store.open({ address });
    if (!opened?.info.busy || opened.info.fault || !hasTime()) return opened;
    do await sleep(RECHECK_MS);
    while (hasTime() && (await store.describe({ address }))?.busy);
  }
}

/** One session up to one head. Records never change, so all that can go wrong meanwhile is a delete or a new snapshot. */
export class SessionExport {
  /** Blobs and packs that are gone, as expired artifacts are. */
  missing = 0;
  /** The turn in progress, once all is read. */
  turn: { key: string; version: string } | undefined;
  readonly #context: BackupContext;
  readonly #inTransit: InTransit;
  readonly #address: Address;
  readonly #opened: Opened;
  readonly #blobs = new Set<string>();
  readonly #packs = new Set<string>();

  constructor(context: BackupContext, inTransit: InTransit, address: Address, opened: Opened) {
    this.#context = context;
    this.#inTransit = inTransit;
    this.#address = address;
    this.#opened = opened;
  }

  /** All but its `done`. */
  async *members(): Members {
    const address = this.#address;
    const { createdAt, updatedAt, fault } = this.#opened.info;
    const { origin, head, snapshot } = this.#opened.image;
    const { agent, sessionId } = partsOf(address);
    yield memberOf("session", { agent, sessionId, origin, head, createdAt, updatedAt, fault });
    // First, since a snapshot that is replaced stays for only a minute.
    if (isBlob(snapshot)) yield* this.#blob(snapshot);
    if (this.missing > 0) throw new DormouseError("not_found", "its snapshot is missing");
    if (snapshot) yield memberOf("snapshot", { data: snapshot });
    yield* this.#journal();
    if ((await this.#context.store.describe({ address }))?.createdAt !== createdAt)
      throw new DormouseError("not_found", "it was deleted while it was being read");
  }

  async *#journal(): Members {
    const address = this.#address;
    const { info, image } = this.#opened;
    let body = { entries: [] as Entry[], undelivered: [] as number[] };
    let bytes = 0;
    for await (const [entry, size] of this.#entries()) {
      for (const record of entry.records) {
        if (record.type === "started") this.turn = record;
        else if (record.type === "ended" && record.key === this.turn?.key) this.turn = undefined;
        const payload = payloadOf(record);
        if (isBlob(payload)) yield* this.#blob(payload);
        if (record.type === "filed" || record.type === "restored" || parcelIn(record)) yield* this.#packsOf(record);
      }
      body.entries.push(entry);
      body.undelivered.push(...(await this.#inTransit.undeliveredIn(address, info.updatedAt, entry)));
      bytes += size;
      if (bytes < ENTRY_BYTES_IN_MEMBER && endOf(entry) < image.head) continue;
      yield memberOf("journal", body);
      [body, bytes] = [{ entries: [], undelivered: [] }, 0];
    }
  }

  async *#entries(): AsyncGenerator<[entry: Entry, size: number]> {
    const { origin, head, snapshot, entries: first } = this.#opened.image;
    for (let after = origin, page = snapshot ? [] : first; after < head; page = []) {
      if (page.length === 0) page = (await this.#context.store.read({ address: this.#address, after })).entries;
      if (page.length === 0) throw gapAfter(after);
      for (const packed of page) {
        const plain = uncompressed(packed);
        const entry = unpackEntry(plain);
        if (after < head && entry.after !== after) throw gapAfter(after);
        if (after < head) yield [entry, plain.length];
        after = endOf(entry);
      }
    }
  }

  async *#blob({ id, size }: BlobRef): Members {
    if (this.#blobs.has(id)) return;
    this.#blobs.add(id);
    const indexes = Array.from({ length: chunkCountOf(size) }, (_, index) => index);
    const read = async (index: number) => ({
      index,
      data: await this.#context.store.getChunk({ owner: this.#address, id, index }),
    });
    for await (const { index, data } of mapAhead(indexes, READS_AT_ONCE, read)) {
      if (!data) return void this.missing++;
      yield memberOf("chunk", { id, index, data });
    }
  }

  /** Those of files that have been replaced too, since a rewind brings them back. */
  async *#packsOf(record: StoredRecord): Members {
    const place = { address: this.#address, origin: this.#opened.image.origin };
    const names = new Set((await this.#piecesOf(record)).map(([, , pack]) => pack));
    const unread = [...names].filter((pack) => !this.#packs.has(pack) && this.#packs.add(pack));
    const read = async (pack: string): Promise<Uint8Array | null> => {
      const data = await this.#context.store.readPack({ ...place, pack, offset: 0, length: PACK_BYTES });
      return data && digestOf(data) === pack ? data : null;
    };
    for await (const data of mapAhead(unread, READS_AT_ONCE, read)) {
      if (data) yield memberOf("pack", { data });
      // An ended task's parcel is of no more use, and may have been collected.
      else if (!parcelIn(record)) this.missing++;
    }
  }

  async #piecesOf(record: StoredRecord): Promise<Piece[]> {
    const { store } = this.#context;
    const address = this.#address;
    if (record.type === "filed" || record.type === "restored") {
      const data = await bytesOf(store, address, record.data);
      return piecesIn(decode(record.type === "filed" ? data : decode<Restoration>(data).files));
    }
    const parcel = parcelIn(record);
    const { origin } = this.#opened.image;
    if (parcel?.origin !== origin) return [];
    const changes = await openParcel({ store, address, origin }, parcel).catch((error) =>
      isUnavailable(error) ? Promise.reject(error) : [],
    );
    return [...parcel.list, ...piecesIn(changes), ...((record.type === "accepted" && record.restore?.memento) || [])];
  }
}
