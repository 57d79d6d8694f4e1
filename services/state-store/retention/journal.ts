/** What retention reads from a journal, a page at a time. */

import { bytesOf } from "../../../libs/journal/blobs.ts";
import { endOf, unpackEntry } from "../../../libs/journal/packing.ts";
import { type Artifact, type FileHistory, isActivity } from "../../../libs/policy/retention.ts";
import type { Address } from "../../../libs/protocol/address.ts";
import { decode } from "../../../libs/protocol/codec.ts";
import { DormouseError } from "../../../libs/protocol/errors.ts";
import { expiredBefore } from "../../../libs/protocol/expiry.ts";
import type { Entry, Restoration } from "../../../libs/protocol/records.ts";
import type { SessionImage } from "../../../libs/protocol/store.ts";
import { type FileChange, type FileEntry, isArtifact } from "../../../libs/protocol/workspace.ts";
import { FileTree } from "../../../libs/session/file-tree.ts";
import type { Reviewer } from "./reviews.ts";

const FIRST_TAIL_RECORDS = 16;

/** Those with records past `after` and up to `head`. It throws rather than skip one. */
async function* entriesOf({ store, pace }: Reviewer, address: Address, after: number, head: number) {
  for (let position = after; position < head; await pace()) {
    const before = position;
    for (const packed of (await store.read({ address, after: position })).entries) {
      const entry: Entry = unpackEntry(packed);
      if (entry.after > position || position >= head) break;
      position = endOf(entry);
      yield entry;
    }
    if (position <= before) throw new DormouseError("unavailable", `the journal has no record after ${position}`);
  }
}

/** Reads back from the head in growing steps. Undefined for a session that has had no activity. */
export async function lastActivity(
  reviewer: Reviewer,
  address: Address,
  { origin, head }: SessionImage,
): Promise<number | undefined> {
  let at: number | undefined;
  for (let end = head, step = FIRST_TAIL_RECORDS; at === undefined && end > origin; end -= step, step *= 4) {
    for await (const entry of entriesOf(reviewer, address, Math.max(origin, end - step), end))
      if (entry.records.some(isActivity)) at = entry.at;
  }
  return at;
}

export async function fileHistory(reviewer: Reviewer, address: Address, image: SessionImage): Promise<FileHistory> {
  const history: FileHistory = { named: new Set(), artifacts: [], expiries: [] };
  const artifacts = new Map<FileEntry | undefined, Artifact>();
  const manifest = new FileTree();

  function take(changes: FileChange[]): void {
    manifest.apply(changes.filter(([path]) => isArtifact(path)));
    for (const [path, entry] of changes) {
      if (entry?.kind !== "file") continue;
      const packs = entry.pieces.map(([, , pack]) => pack);
      if (isArtifact(path)) artifacts.set(entry, { path, madeAt: entry.mtime, packs, inManifest: false });
      else for (const pack of packs) history.named.add(pack);
    }
  }

  for await (const { at, records } of entriesOf(reviewer, address, image.origin, image.head)) {
    for (const record of records) {
      const before = expiredBefore(record);
      if (before > 0) history.expiries.push({ at, before });
      if (record.type !== "filed" && record.type !== "restored") continue;
      const data = await bytesOf(reviewer.store, address, record.data);
      take(decode(record.type === "filed" ? data : decode<Restoration>(data).files));
    }
  }
  for (const [entry, artifact] of artifacts)
    history.artifacts.push({ ...artifact, inManifest: manifest.get(artifact.path) === entry });
  return history;
}
