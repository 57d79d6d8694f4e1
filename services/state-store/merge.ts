import { uncompressed } from "../../libs/journal/packing.ts";
import type { Address } from "../../libs/protocol/address.ts";
import type { Payload } from "../../libs/protocol/payload.ts";
import { type Field, snapshotOf } from "./replies.ts";
import { asBuffer, type Scripts } from "./scripts.ts";
import { packSegment, SEGMENT_BYTES, type SegmentEntry, sizeOf, unpackSegment } from "./segments.ts";
import { shrinkSnapshot } from "./shrink-snapshot.ts";

/** A session's oldest loose entries, and its last segment if they may join it; or its snapshot; or nothing. */
export interface Claim {
  address: Address;
  entries: SegmentEntry[];
  lastSegment: Buffer | null;
  snapshot: Payload | undefined;
}

type ClaimReply = [address: Buffer, loose: Buffer[], ends: number[], lastSegment: Buffer | null, snapshot?: Field[]];

/** Claims the partition's next session that is due for a merge. */
export async function claimMerge(scripts: Scripts, partition: number): Promise<Claim | null> {
  const reply = await scripts.onPartition<ClaimReply | null>("claim-merge", partition);
  if (!reply) return null;
  const [address, loose, ends, lastSegment, snapshot = []] = reply;
  const entries = loose.map((packed, index) => ({ end: ends[index] as number, packed }));
  return { address: address.toString(), entries, lastSegment, snapshot: snapshotOf(snapshot) };
}

/** One step, which may be repeated. False, with nothing changed, if the session is no longer as it was claimed. */
export const merge = (scripts: Scripts, claim: Claim): Promise<boolean> =>
  claim.snapshot ? shrinkSnapshot(scripts, claim.address, claim.snapshot) : mergeEntries(scripts, claim);

async function mergeEntries(scripts: Scripts, { address, entries, lastSegment }: Claim): Promise<boolean> {
  const earlier = lastSegment ? unpackSegment(lastSegment) : [];
  // A session that sleeps after every turn would otherwise get a segment for each, with nothing to share.
  const joined = sizeOf(earlier) < SEGMENT_BYTES / 4 ? earlier : [];
  const added: SegmentEntry[] = [];
  let bytes = sizeOf(joined);
  for (const entry of entries) {
    const packed = uncompressed(entry.packed);
    bytes += packed.length;
    if (bytes > SEGMENT_BYTES && added.length > 0) break;
    // One entry that is too large to share a segment starts its own.
    if (bytes > SEGMENT_BYTES) joined.length = 0;
    added.push({ end: entry.end, packed });
  }
  const taken = entries.slice(0, added.length);
  const [first, last] = [taken[0], taken.at(-1)];
  if (!first || !last) return false;
  const segment = await packSegment([...joined, ...added]);
  const replaced = joined.length > 0 ? (lastSegment as Buffer) : "";
  const expected = [first.end, last.end, asBuffer(last.packed), replaced];
  return (await scripts.onOwner("swap-segment", address, ...expected, segment, sizeOf(taken))) === 1;
}
