import { FORMS, latestRecordOf, unpackEntry } from "../../libs/journal/packing.ts";
import type { Address } from "../../libs/protocol/address.ts";
import { encode } from "../../libs/protocol/codec.ts";
import type { Entry } from "../../libs/protocol/records.ts";
import type { FoundTask } from "../../libs/protocol/store.ts";
import type { TaskKey } from "../../libs/protocol/task-key.ts";
import type { Scripts } from "./scripts.ts";
import { type SegmentEntry, unpackSegment } from "./segments.ts";

const ANSWER_BYTES = 256 * 1024;

type Reply = [sources: Buffer[], places: [index: number, end: number][]];

/** The latest records of the first tasks, as many as fit an answer. */
export async function lookUp(scripts: Scripts, address: Address, keys: TaskKey[]): Promise<FoundTask[]> {
  const [sources, places] = await scripts.onOwner<Reply>("look-up", address, ...keys);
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
  for (const [index, end] of places) {
    if (bytes > ANSWER_BYTES) break;
    if (index <= 0) {
      found.push(index === 0 ? null : "deleted");
      continue;
    }
    const entry = entries.get(end) ?? unpackEntry(packedAt(index, end));
    entries.set(end, entry);
    const record = latestRecordOf(entry, keys[found.length] as TaskKey) ?? null;
    if (found.push(record) < places.length) bytes += encode(record).length;
  }
  return found;
}
