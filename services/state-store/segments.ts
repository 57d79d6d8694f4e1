/** A run of a session's entries, compressed together so that text which several of them hold is stored once. */

import { bodyOf, FORMS, withBrotli } from "../../libs/journal/packing.ts";
import { decode, encode } from "../../libs/protocol/codec.ts";

/** The most that a segment's entries add up to, unless it has only one. So one read expands one segment. */
export const SEGMENT_BYTES = 256 * 1024;

export interface SegmentEntry {
  /** The position of its last record. */
  end: number;
  packed: Uint8Array;
}

export const sizeOf = (entries: SegmentEntry[]): number => entries.reduce((sum, { packed }) => sum + packed.length, 0);

/** Each end is stored as its distance from the one before, which compresses to almost nothing. */
type Stored = [steps: number[], entries: Uint8Array[]];

export function packSegment(entries: SegmentEntry[]): Promise<Buffer> {
  const steps = entries.map(({ end }, index) => end - (entries[index - 1]?.end ?? 0));
  const stored: Stored = [steps, entries.map(({ packed }) => packed)];
  return withBrotli(FORMS.segment, encode(stored));
}

export function unpackSegment(segment: Uint8Array): SegmentEntry[] {
  const [steps, entries] = decode<Stored>(bodyOf(segment));
  let end = 0;
  return entries.map((packed, index) => {
    end += steps[index] as number;
    return { end, packed };
  });
}
