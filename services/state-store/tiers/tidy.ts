import { chunkCountOf } from "../../../libs/protocol/payload.ts";
import type { PackOwner } from "../../../libs/protocol/workspace.ts";
import { sessionPrefix } from "../pack-store.ts";
import type { Scripts } from "../scripts.ts";
import { currentPlace } from "./archives.ts";
import { ARCHIVE_FOLDER, moverOf, type Root, snapshotChunkName } from "./format.ts";
import type { Objects } from "./objects.ts";

/** The objects that a root leads to, but for blobs. */
export function namesIn({ sealed, snapshot }: Root): string[] {
  const names = sealed.flatMap(({ segments, keys }) => [segments.name, keys.name]);
  if (typeof snapshot?.content !== "string") return names;
  for (let index = 0; index < chunkCountOf(snapshot.size); index++)
    names.push(snapshotChunkName(snapshot.content, index));
  return names;
}

/**
 * Removes an archive's objects that nothing names: those of replaced roots, and of movers that lost or died.
 * What the latest root has replaced stays for `graceMs`, for its readers and for a Redis replica that is behind.
 */
export async function tidy(scripts: Scripts, objects: Objects, owner: PackOwner, graceMs: number): Promise<void> {
  const { address, origin } = owner;
  if (!(await scripts.onOwner("claim-tidying", address, origin, graceMs))) return;
  const prefix = sessionPrefix(owner);
  const names: string[] = [];
  for await (const page of objects.storage.list(prefix + ARCHIVE_FOLDER))
    for (const { key } of page) names.push(key.slice(prefix.length));

  // After the listing: of the movers that wrote those objects, only the one that has the claim now can still swap.
  const { place, mover } = await currentPlace(scripts, address);
  if (place.origin < origin) return;
  if (place.origin > origin) await objects.storage.removeAll(prefix);
  else {
    const others = names.filter((name) => name !== place.root?.name && moverOf(name) !== mover);
    const root = others.length > 0 && place.root ? await objects.root(place) : undefined;
    const spared = root && root.madeAt + graceMs > Date.now() ? root.replaced : [];
    const kept = new Set([...(root ? namesIn(root) : []), ...spared]);
    const unnamed = others.filter((name) => !kept.has(name));
    if (unnamed.length > 0) await objects.storage.remove(unnamed.map((name) => prefix + name));
    if (spared.length > 0) return;
  }
  await scripts.onOwner("end-tidying", address, origin, place.root ? moverOf(place.root.name) : "");
}
