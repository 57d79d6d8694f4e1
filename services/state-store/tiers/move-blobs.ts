import pLimit from "p-limit";
import { bytesOf } from "../../../libs/journal/blobs.ts";
import { unpackEntry } from "../../../libs/journal/packing.ts";
import { chunkCountOf, isBlob } from "../../../libs/protocol/payload.ts";
import { payloadOf } from "../../../libs/protocol/records.ts";
import { redisBlobs } from "../redis-blobs.ts";
import type { Scripts } from "../scripts.ts";
import { type Claim, overtaken, underClaim } from "./claim.ts";
import { type ArchivedSnapshot, blobChunkName, INLINE_SNAPSHOT_BYTES, type Root, snapshotChunkName } from "./format.ts";
import { hotJournal } from "./hot-journal.ts";
import type { Objects } from "./objects.ts";

const CHUNKS_AT_ONCE = 4;

type Page = [cursor: Buffer, blobs: [id: Buffer, indexes: Buffer[]][], head: number];

/** What each step of a move works with. `earlier` is the root that the session had when it was claimed. */
export interface Move extends Claim {
  scripts: Scripts;
  objects: Objects;
  earlier: Root | undefined;
}

async function upload(move: Move, id: string, indexes: number[], nameOf: (index: number) => string): Promise<void> {
  const { scripts, objects, place } = move;
  const limit = pLimit(CHUNKS_AT_ONCE);
  const uploadChunk = async (index: number): Promise<void> => {
    const chunk = await scripts.onOwner<unknown>("get-chunk", place.address, id, index);
    if (!Buffer.isBuffer(chunk)) throw overtaken();
    await objects.putBytes(place, nameOf(index), chunk);
  };
  await Promise.all(indexes.map((index) => limit(uploadChunk, index))).finally(() => limit.clearQueue());
}

async function blobsInTail({ scripts, place, meta }: Move, head: number): Promise<Map<string, number>> {
  const chunks = new Map<string, number>();
  const from = Number(meta.snapshotAt ?? place.origin);
  for await (const { entries } of hotJournal(scripts, place.address, from, head)) {
    const payloads = entries.flatMap(({ packed }) => unpackEntry(packed).records.map(payloadOf));
    for (const { id, size } of payloads.filter(isBlob)) chunks.set(id, chunkCountOf(size));
  }
  return chunks;
}

/**
 * Moves out the blobs that no wake reads. If the session is leaving, it also uploads those that one does,
 * which stay in Redis until the swap, and gives them.
 */
export async function moveBlobs(move: Move): Promise<Root["blobs"]> {
  const { scripts, place, meta, earlier } = move;
  const uploaded = new Set(earlier?.blobs.map(([id]) => id));
  const kept = new Map<string, number>();
  let tail: Map<string, number> | undefined;
  let head = Number(meta.head);
  let cursor = "0";
  do {
    const [next, blobs, headNow] = await scripts.onOwner<Page>("list-blobs", place.address, cursor);
    // Commits that came after the claim have named some of them.
    if (headNow > head) [head, tail] = [headNow, undefined];
    for (const [name, indexes] of blobs) {
      const id = name.toString();
      tail ??= await blobsInTail(move, head);
      const chunks = tail.get(id);
      if (chunks !== undefined && !meta.leaving) continue;
      if (!uploaded.has(id)) await upload(move, id, indexes.map(Number), (index) => blobChunkName(id, index));
      // One that lacks chunks is left to whoever reads it: they are in the archive already, or were never sent.
      if (chunks === indexes.length) kept.set(id, chunks);
      else await underClaim(scripts, move, "drop-blob", id);
    }
    cursor = next.toString();
  } while (cursor !== "0");
  return [...kept];
}

/** The archive's snapshot, if that is still the session's and has objects of its own. */
export const unchangedSnapshot = ({ snapshot, earlier }: Move): ArchivedSnapshot | undefined =>
  isBlob(snapshot) && earlier?.snapshot?.id === snapshot.id && typeof earlier.snapshot.content === "string"
    ? earlier.snapshot
    : undefined;

export async function uploadSnapshot(move: Move): Promise<ArchivedSnapshot | undefined> {
  const { scripts, place, meta, mover, snapshot } = move;
  if (!snapshot) return undefined;
  const common = { position: Number(meta.snapshotAt), final: move.snapshotIsFinal || undefined };
  if (!isBlob(snapshot)) return { ...common, size: snapshot.length, content: snapshot };
  const { id, size } = snapshot;
  if (size <= INLINE_SNAPSHOT_BYTES) {
    const blobs = redisBlobs(scripts, () => false);
    return {
      ...common,
      id,
      size,
      content: await bytesOf(blobs, place.address, snapshot).catch(() => Promise.reject(overtaken())),
    };
  }
  const content = unchangedSnapshot(move)?.content ?? mover;
  const indexes = Array.from({ length: chunkCountOf(size) }, (_, index) => index);
  if (content === mover) await upload(move, id, indexes, (index) => snapshotChunkName(mover, index));
  return { ...common, id, size, content };
}
