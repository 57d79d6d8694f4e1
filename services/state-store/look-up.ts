import { FORMS, latestRecordOf, unpackEntry } from "../../libs/journal/packing.ts";
import { encode } from "../../libs/protocol/codec.ts";
import type { Entry } from "../../libs/protocol/records.ts";
import type { FoundTask, LookUpRequest } from "../../libs/protocol/store.ts";
import type { TaskKey } from "../../libs/protocol/task-key.ts";
import type { Field } from "./replies.ts";
import type { Scripts } from "./scripts.ts";
import { type SegmentEntry, unpackSegment } from "./segments.ts";
import type { ArchiveReader } from "./tiers/archive-reader.ts";
import type { Archives } from "./tiers/archives.ts";
import type { PlaceReply } from "./tiers/format.ts";

const ANSWER_BYTES = 256 * 1024;
/** The indexes that name no source. */
const [UNKNOWN, DELETED, IN_ARCHIVE] = [0, -1, -2];

type Location = [index: number, end: number];
type Reply = [sources: Buffer[], locations: Location[], place: PlaceReply, keysInArchive: number, archived?: Field];

async function recordsAt(keys: TaskKey[], locations: Location[], sources: Buffer[], archive?: ArchiveReader) {
  const segments: SegmentEntry[][] = [];
  const packedAt = (index: number, end: number): Uint8Array => {
    const source = sources[index - 1] as Buffer;
    if (source[0] !== FORMS.segment) return source;
    segments[index] ??= unpackSegment(source);
    return (segments[index].find((entry) => entry.end === end) as SegmentEntry).packed;
  };

  const entries = new Map<number, Entry>();
  const found: FoundTask[] = [];
  let bytes = 0;
  for (const [index, end] of locations) {
    if (bytes > ANSWER_BYTES) break;
    if (index === UNKNOWN || index === DELETED) {
      found.push(index === UNKNOWN ? null : "deleted");
      continue;
    }
    // Each of the archive's entries may cost a request.
    if (index === IN_ARCHIVE) bytes += ANSWER_BYTES / 16;
    const entry =
      entries.get(end) ??
      unpackEntry(archive && index === IN_ARCHIVE ? await archive.entryAt(end) : packedAt(index, end));
    entries.set(end, entry);
    const record = latestRecordOf(entry, keys[found.length] as TaskKey) ?? null;
    if (found.push(record) < locations.length) bytes += encode(record).length;
  }
  return found;
}

/** The latest records of the first tasks, as many as fit an answer. */
export async function lookUp(scripts: Scripts, archives: Archives, request: LookUpRequest): Promise<FoundTask[]> {
  const { address, keys, recent } = request;
  const [sources, inRedis, place, keysInArchive, archived] = await scripts.onOwner<Reply>("look-up", address, ...keys);
  const searches = keysInArchive > 0 && (archived || !recent);
  const sought = searches ? keys.filter((_, index) => inRedis[index]?.[1] === 0) : [];
  if (sought.length === 0 && inRedis.every(([index]) => index !== IN_ARCHIVE)) return recordsAt(keys, inRedis, sources);
  return archives.read(address, place, async (archive) => {
    const ends = await archive.locate(sought, keysInArchive);
    const locations = inRedis.map((location, index): Location => {
      const end = ends.get(keys[index] as TaskKey);
      return end ? [IN_ARCHIVE, end] : location;
    });
    return recordsAt(keys, locations, sources, archive);
  });
}
