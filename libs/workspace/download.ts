import { pagesOf, TRANSFER_WINDOW } from "../protocol/code-guest.ts";
import { type FileChange, type FilePath, PACK_BYTES, type Piece } from "../protocol/workspace.ts";
import { type Packs, readPieces } from "./packs.ts";
import type { Patience, SupervisorLink } from "./supervisor-link.ts";

interface Wanted {
  piece: Piece;
  places: [path: FilePath, offset: number][];
}

/** Each piece once, and those of one pack side by side. */
function inPackOrder(changes: FileChange[]): Wanted[] {
  const byHash = new Map<string, Wanted>();
  const byPack = new Map<string, Wanted[]>();
  for (const [path, entry] of changes) {
    if (entry?.kind !== "file") continue;
    let offset = 0;
    for (const piece of entry.pieces) {
      const [hash, size, pack] = piece;
      const wanted = byHash.get(hash) ?? { piece, places: [] };
      if (wanted.places.push([path, offset]) === 1) {
        byHash.set(hash, wanted);
        if (!byPack.get(pack)?.push(wanted)) byPack.set(pack, [wanted]);
      }
      offset += size;
    }
  }
  return [...byPack.values()].flat();
}

/** Makes changes inside a sandbox, with their bytes from the packs. */
export async function download(
  link: SupervisorLink,
  patience: Patience,
  packs: Packs,
  changes: FileChange[],
): Promise<void> {
  const calls: Promise<null>[] = [];
  const windowed = async (call: Promise<null>): Promise<void> => {
    call.catch(() => {});
    if (calls.push(call) >= TRANSFER_WINDOW) await calls.shift();
  };
  for (const page of pagesOf(changes)) await windowed(link.call("place", { changes: page }, patience));

  const wanted = inPackOrder(changes);
  let parts: [FilePath, number, Uint8Array][] = [];
  let [index, weight] = [0, 0];
  const pieces = wanted.map(({ piece }) => piece);
  for await (const data of readPieces(packs, pieces)) {
    for (const [path, offset] of (wanted[index++] as Wanted).places) {
      parts.push([path, offset, data]);
      weight += path.length + data.length;
      if (weight < PACK_BYTES) continue;
      await windowed(link.call("write", { parts }, patience));
      [parts, weight] = [[], 0];
    }
  }
  if (parts.length > 0) await windowed(link.call("write", { parts }, patience));
  await Promise.all([...calls, link.call("seal", {}, patience)]);
}
