import { decode, encode } from "../protocol/codec.ts";
import type { FileChange, Parcel } from "../protocol/workspace.ts";
import { type Packs, type PackWriter, readWhole } from "./packs.ts";

/** Wraps changes whose bytes the writer has taken, or that lie among the same packs already. Resolves once all is durable. */
export async function wrapParcel(writer: PackWriter, origin: number, changes: FileChange[]): Promise<Parcel> {
  await writer.finish();
  const list = await writer.addFile([encode(changes)]);
  await writer.finish();
  return { origin, list };
}

export const openParcel = async (packs: Packs, { list }: Parcel): Promise<FileChange[]> =>
  decode(await readWhole(packs, list));
