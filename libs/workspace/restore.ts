import { decode, encode } from "../protocol/codec.ts";
import type { Memento, Restoration } from "../protocol/records.ts";
import { isArtifact, type Parcel, type Piece } from "../protocol/workspace.ts";
import { FileTree } from "../session/file-tree.ts";
import { assertSameOrigin, type Place } from "./file-jobs.ts";
import { readWhole } from "./packs.ts";
import { openParcel } from "./parcel.ts";

/** The `data` of a `restored` record, after which the session has this memento and just the parcel's files. */
export async function restorationOf({ tree, packs }: Place, parcel: Parcel, memento: Piece[]): Promise<Uint8Array> {
  assertSameOrigin(packs, parcel);
  const wanted = new FileTree();
  wanted.apply(await openParcel(packs, parcel));
  // Those that it has stay, since its journal names them.
  const artifacts = [...wanted.walk()].filter(([path]) => isArtifact(path) && !tree.get(path));
  const files = encode([...tree.changesTo(wanted), ...artifacts]);
  return encode({ ...decode<Memento>(await readWhole(packs, memento)), files } satisfies Restoration);
}
