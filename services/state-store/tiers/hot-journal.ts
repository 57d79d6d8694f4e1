import { endOf, unpackEntry } from "../../../libs/journal/packing.ts";
import type { Address } from "../../../libs/protocol/address.ts";
import type { JournalReply } from "../replies.ts";
import type { Scripts } from "../scripts.ts";
import { type SegmentEntry, unpackSegment } from "../segments.ts";
import { overtaken } from "./claim.ts";

/** `segment` is there if it has just these entries. */
interface Page {
  entries: SegmentEntry[];
  segment?: Buffer;
}

/** The entries in Redis that end past `after` and up to `through`. They may be merged meanwhile. */
export async function* hotJournal(
  scripts: Scripts,
  address: Address,
  after: number,
  through: number,
): AsyncGenerator<Page> {
  for (let position = after; position < through; ) {
    const [, loose, segment] = await scripts.onOwner<[number, ...JournalReply]>("read", address, position);
    const all = segment ? unpackSegment(segment) : loose.map((packed) => ({ end: endOf(unpackEntry(packed)), packed }));
    const entries = all.filter(({ end }) => end > position && end <= through);
    if (!entries[0] || unpackEntry(entries[0].packed).after > position) throw overtaken();
    yield { entries, segment: segment && entries.length === all.length ? segment : undefined };
    position = (entries.at(-1) as SegmentEntry).end;
  }
}
