import type { Address } from "../protocol/address.ts";
import { DormouseError } from "../protocol/errors.ts";
import { isBlob } from "../protocol/payload.ts";
import { dataOf, type JournalRecord, type StoredRecord } from "../protocol/records.ts";
import type { BlobStore, FoundTask, JournalStore, SessionImage } from "../protocol/store.ts";
import type { TaskKey } from "../protocol/task-key.ts";
import { Fold } from "../session/fold.ts";
import { bytesOf } from "./blobs.ts";
import { unpackEntry, unpackSnapshot } from "./packing.ts";

export type SessionStore = JournalStore & BlobStore;

/** Gives the records past `after` and up to `head`, a page at a time. `first` are entries that are at hand already. */
export async function* recordsOf(
  store: JournalStore,
  address: Address,
  after: number,
  head: number,
  first: Uint8Array[] = [],
): AsyncGenerator<[position: number, record: StoredRecord][]> {
  for (let entries = first, position = after; position < head; entries = []) {
    if (entries.length === 0) ({ entries } = await store.read({ address, after: position }));
    const page: [number, StoredRecord][] = [];
    for (const { after: start, records } of entries.map(unpackEntry)) {
      if (start > position) break;
      for (const record of records.slice(position - start, Math.max(0, head - start))) page.push([++position, record]);
    }
    // The session may have been deleted under a reader without the lock, which then tries again.
    if (page.length === 0)
      throw new DormouseError("unavailable", `the journal has no record after position ${position}`);
    yield page;
  }
}

/** Rebuilds a session from its snapshot and the records after it, up to the image's head. */
export async function loadFold(
  store: SessionStore,
  address: Address,
  image: SessionImage,
  afterPage?: (fold: Fold) => void,
): Promise<Fold> {
  const fold = image.snapshot
    ? new Fold(unpackSnapshot(await bytesOf(store, address, image.snapshot)))
    : Fold.empty(image.origin);
  for await (const page of recordsOf(store, address, fold.position, image.head, image.entries)) {
    for (const [, record] of page) {
      const data = dataOf(record);
      // An output or a message is of no use to the session itself.
      const isWanted = record.type !== "ended" && record.type !== "posted";
      const loaded = isBlob(data)
        ? { ...record, data: isWanted ? await bytesOf(store, address, data) : undefined }
        : record;
      fold.apply(loaded as JournalRecord);
    }
    afterPage?.(fold);
  }
  return fold;
}

/** Tells repeats from new tasks. */
export async function lookUpAll(store: JournalStore, address: Address, keys: TaskKey[]): Promise<FoundTask[]> {
  const found: FoundTask[] = [];
  while (found.length < keys.length)
    found.push(...(await store.lookUp({ address, keys: keys.slice(found.length), recent: true })));
  return found;
}
