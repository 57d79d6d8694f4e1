import { unpackEntry, unpackSnapshot } from "../../../libs/journal/packing.ts";
import type { SessionImage } from "../../../libs/protocol/store.ts";
import { Fold } from "../../../libs/session/fold.ts";

/** `loadFold` without its waiting: the model's images are whole and have no blobs. */
export function foldOf({ origin, snapshot, entries }: SessionImage): Fold {
  const fold = snapshot ? new Fold(unpackSnapshot(snapshot)) : Fold.empty(origin);
  for (const { after, records } of entries.map(unpackEntry)) {
    for (const record of records.slice(fold.position - after)) fold.apply(record);
  }
  return fold;
}
