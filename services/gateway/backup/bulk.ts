/** Checks the bytes in an imported session that services decode. An agent's own values are as untrusted as ever. */

import { brotliDecompressSync } from "node:zlib";
import { decodeAs } from "../../../libs/backup/members.ts";
import * as schemas from "../../../libs/backup/record-schemas.ts";
import { bytesOf } from "../../../libs/journal/blobs.ts";
import { bodyOf, FORMS } from "../../../libs/journal/packing.ts";
import { assertWithin, type Limits } from "../../../libs/protocol/limits.ts";
import { isBlob, type Payload } from "../../../libs/protocol/payload.ts";
import {
  type Accepted,
  dataOf,
  type JournalRecord,
  payloadOf,
  type Snapshot,
  type StoredRecord,
} from "../../../libs/protocol/records.ts";
import type { BlobStore } from "../../../libs/protocol/store.ts";
import type { WorkspaceSnapshot } from "../../../libs/protocol/workspace.ts";
import { type Packs, readWhole } from "../../../libs/workspace/packs.ts";
import { fileChanges } from "../../../libs/workspace/parcel.ts";
import { malformed, standIn } from "./audit.ts";

/** As a parcel's list. */
const MAX_LIST_BYTES = 64 * 1024 * 1024;

/** A file of one piece has 17. */
const VALUES_PER_FILE = 24;
const VALUES_PER_TASK = 100;

const sizeOf = (payload: Payload | undefined): number => (isBlob(payload) ? payload.size : (payload?.length ?? 0));

function checkRestarts(restarts: WorkspaceSnapshot["restarts"]): void {
  for (const [, launch] of restarts) decodeAs(schemas.launch, launch, "a background process");
}

const checkFiles = (list: Uint8Array, { workspaceFiles }: Limits): unknown =>
  decodeAs(fileChanges, list, "a list of files", workspaceFiles * VALUES_PER_FILE);

function checkSize(record: StoredRecord, limits: Limits): void {
  const size = sizeOf(payloadOf(record));
  const what = `the size of a ${record.type} record`;
  if (record.type === "filed" || record.type === "restored")
    assertWithin(what, size - MAX_LIST_BYTES, "stateBytes", limits);
  else if (record.type === "changed" || record.type === "marked") assertWithin(what, size, "stateBytes", limits);
  else
    assertWithin(
      what,
      size + (record.type === "requested" && record.keep ? record.keep[0] + record.keep[1] : 0),
      "valueBytes",
      limits,
    );
}

/** The record as a fold takes it. A blob is read back from the store, since a chunk that was there first stays. */
export async function checkedRecord(
  store: BlobStore,
  owner: string,
  record: StoredRecord,
  limits: Limits,
): Promise<JournalRecord> {
  checkSize(record, limits);
  const stored = dataOf(record);
  if (stored === undefined) return record as JournalRecord;
  if (record.type === "requested") return { ...record, data: undefined };
  if (record.type !== "filed" && record.type !== "restored" && record.type !== "restartable")
    return (isBlob(stored) ? { ...record, data: standIn(stored.size) } : record) as JournalRecord;
  const data = await bytesOf(store, owner, stored);
  if (record.type === "filed") checkFiles(data, limits);
  else if (record.type === "restartable") checkRestarts([[record.name, data]]);
  else {
    const { files, restarts } = decodeAs(schemas.restoration, data, "a rewind");
    checkFiles(files, limits);
    checkRestarts(restarts);
  }
  return { ...record, data };
}

/** A snapshot holds a state with its differences, a list of files, an inbox and some requests. */
const mostSnapshotBytes = ({ stateBytes, inboxBytes, valueBytes }: Limits): number =>
  3 * stateBytes + MAX_LIST_BYTES + inboxBytes + 4 * valueBytes;

function expand(packed: Uint8Array, most: number): Uint8Array {
  const claimed = packed[0] === FORMS.lz4 ? Buffer.from(packed.subarray(1, 5)).readUInt32LE() : 0;
  if (claimed > most) throw new RangeError("it is too large");
  if (packed[0] === FORMS.segment) throw new RangeError("it is a segment");
  return packed[0] === FORMS.brotli
    ? brotliDecompressSync(packed.subarray(1), { maxOutputLength: most })
    : bodyOf(packed);
}

export async function checkedSnapshot(
  store: BlobStore,
  owner: string,
  stored: Payload,
  limits: Limits,
): Promise<Snapshot> {
  const most = mostSnapshotBytes(limits);
  if (sizeOf(stored) > most) throw malformed("its snapshot is larger than the limits allow");
  const packed = await bytesOf(store, owner, stored);
  let body: Uint8Array;
  try {
    body = expand(packed, most);
  } catch (error) {
    throw malformed(`its snapshot cannot be expanded: ${(error as Error).message}`);
  }
  const snapshot = decodeAs(
    schemas.snapshot,
    body,
    "its snapshot",
    (limits.inboxTasks + limits.schedules) * VALUES_PER_TASK,
  );
  for (const record of [...snapshot.inbox, ...snapshot.signals]) checkSize(record, limits);
  for (const [, request] of snapshot.requests) assertWithin("a request", request.length, "valueBytes", limits);
  for (const part of snapshot.workspace?.parts ?? []) checkFiles(part, limits);
  checkRestarts(snapshot.workspace?.restarts ?? []);
  return snapshot;
}

/** A queued rewind's state becomes a record without another look. */
export async function checkQueued(packs: Packs, { restore }: Accepted, limits: Limits): Promise<void> {
  if (!restore) return;
  const size = restore.memento.reduce((sum, [, size]) => sum + size, 0);
  assertWithin("the state of a queued rewind", size - limits.valueBytes, "stateBytes", limits);
  checkRestarts(decodeAs(schemas.memento, await readWhole(packs, restore.memento), "a queued rewind").restarts);
}
