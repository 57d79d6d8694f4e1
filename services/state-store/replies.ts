/** Reads what `readJournal`, `readImage` and `readInfo` in reading.lua give. */

import type { Payload } from "../../libs/protocol/payload.ts";
import type { SessionImage, SessionInfo } from "../../libs/protocol/store.ts";
import { SEGMENT_BYTES, unpackSegment } from "./segments.ts";

export type Field = Buffer | null | undefined;
export type JournalReply = [loose: Buffer[], segment?: Field];
export type ImageReply = [origin: number, head: number, snapshot: Field[], after: number, ...JournalReply];
export type InfoReply = Field[];

const numberOf = (field: Field): number => Number(field?.toString());

/** The entries with records past `after`, as many as fit an answer; with `atLeastOne`, the first whatever its size. */
export function entriesOf([loose, segment]: JournalReply, after: number, atLeastOne: boolean): Uint8Array[] {
  if (!segment) return loose;
  const merged = unpackSegment(segment).filter(({ end }) => end > after);
  const entries: Uint8Array[] = [];
  let bytes = 0;
  for (const entry of [...merged.map(({ packed }) => packed), ...loose]) {
    bytes += entry.length;
    if (bytes > SEGMENT_BYTES && !(atLeastOne && entries.length === 0)) break;
    entries.push(entry);
  }
  return entries;
}

export const snapshotOf = ([data, id, size]: Field[]): Payload | undefined =>
  id ? { id: id.toString(), size: numberOf(size) } : (data ?? undefined);

export function imageOf([origin, head, snapshot, after, ...journal]: ImageReply): SessionImage {
  const entries = entriesOf(journal, after, false);
  return { origin, head, entries, snapshot: snapshotOf(snapshot) };
}

export const infoOf = ([
  created,
  updated,
  epoch,
  head,
  unfinished,
  holder,
  busy,
  fault,
  archived,
]: InfoReply): SessionInfo => ({
  createdAt: numberOf(created),
  updatedAt: numberOf(updated),
  epoch: numberOf(epoch),
  head: numberOf(head),
  unfinished: numberOf(unfinished),
  busy: numberOf(busy) === 1,
  holder: holder?.toString(),
  fault: fault?.toString(),
  archived: archived ? true : undefined,
});
