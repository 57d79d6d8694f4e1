import { detach } from "../protocol/codec.ts";
import { DormouseError } from "../protocol/errors.ts";
import type { FileChange } from "../protocol/workspace.ts";
import { type Packs, type PackWriter, readPieces } from "./packs.ts";

/** Gives the writer just these files' pieces, so that nothing else of their session goes along, and points the files at the copies. */
export async function repack(source: Packs, writer: PackWriter, changes: FileChange[]): Promise<void> {
  const lists = changes.flatMap(([, entry]) => (entry?.kind === "file" ? [entry.pieces] : []));
  const contents = readPieces(source, lists.flat());
  for (const pieces of lists) {
    for (const [index, [, size]] of pieces.entries()) {
      const data = (await contents.next()).value as Uint8Array;
      if (data.length !== size) throw new DormouseError("invalid_request", "the list of files gives a wrong size");
      pieces[index] = await writer.add(detach(data));
    }
  }
}
