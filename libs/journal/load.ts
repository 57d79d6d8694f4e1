import type { Address } from "../protocol/address.ts";
import { DormouseError } from "../protocol/errors.ts";
import { isBlob } from "../protocol/payload.ts";
import { dataOf, type JournalRecord } from "../protocol/records.ts";
import type { BlobStore, FoundTask, JournalStore, SessionImage } from "../protocol/store.ts";
import type { TaskKey } from "../protocol/task-key.ts";
import { Fold } from "../session/fold.ts";
import { bytesOf } from "./blobs.ts";
import { unpackEntry, unpackSnapshot } from "./packing.ts";

export type SessionStore = JournalStore & BlobStore;

/** Rebuilds a session from its snapshot and the records after it, up to the image's head. */
export async function loadFold(store: SessionStore, address: Address, image: SessionImage): Promise<Fold> {
  const fold = image.snapshot
    ? new Fold(unpackSnapshot(await bytesOf(store, address, image.snapshot)))
    : Fold.empty(image.origin);
  let { entries } = image;
  while (fold.position < image.head) {
    if (entries.length === 0) ({ entries } = await store.read({ address, after: fold.position }));
    const [first] = entries;
    // The session may have been deleted under a reader without the lock, which then tries again.
    if (!first || unpackEntry(first).after > fold.position) {
      throw new DormouseError("unavailable", `the journal has no record after position ${fold.position}`);
    }
    for (const bytes of entries) {
      const { after, records } = unpackEntry(bytes);
      for (const record of records.slice(fold.position - after, Math.max(0, image.head - after))) {
        const data = dataOf(record);
        // An output or a message is of no use to the session itself.
        const loaded = isBlob(data)
          ? {
              ...record,
              data:
                record.type === "ended" || record.type === "posted" ? undefined : await bytesOf(store, address, data),
            }
          : record;
        fold.apply(loaded as JournalRecord);
      }
    }
    entries = [];
  }
  return fold;
}

export async function lookUpAll(store: JournalStore, address: Address, keys: TaskKey[]): Promise<FoundTask[]> {
  const found: FoundTask[] = [];
  while (found.length < keys.length) found.push(...(await store.lookUp({ address, keys: keys.slice(found.length) })));
  return found;
}
