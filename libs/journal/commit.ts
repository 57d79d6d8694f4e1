import type { Address } from "../protocol/address.ts";
import type { Payload } from "../protocol/payload.ts";
import { payloadOf, type StoredRecord } from "../protocol/records.ts";
import type { BlobStore, CommitRequest, Fence } from "../protocol/store.ts";
import type { Commit } from "../session/messages.ts";
import { needsBlob, putBlob } from "./blobs.ts";
import { pack } from "./packing.ts";

const isLarge = (record: StoredRecord): boolean => needsBlob(payloadOf(record));

/** Puts a commit into its stored form. Large values go ahead as blobs, so they are durable before it names them. */
export function prepareCommit(
  store: BlobStore,
  address: Address,
  fence: Fence,
  commit: Commit,
): CommitRequest | Promise<CommitRequest> {
  const snapshot = commit.snapshot && pack(commit.snapshot);
  if (!needsBlob(snapshot) && !commit.records.some(isLarge))
    return requestOf(address, fence, commit, commit.records, snapshot);
  return uploadLarge(store, address, commit.records, snapshot).then((stored) =>
    requestOf(address, fence, commit, ...stored),
  );
}

async function uploadLarge(
  store: BlobStore,
  address: Address,
  records: StoredRecord[],
  snapshot: Payload | undefined,
): Promise<[StoredRecord[], Payload | undefined]> {
  const stored: StoredRecord[] = [];
  for (const record of records) {
    const field = record.type === "accepted" ? "input" : "data";
    const data = payloadOf(record);
    stored.push(
      needsBlob(data) ? ({ ...record, [field]: await putBlob(store, address, data, true) } as StoredRecord) : record,
    );
  }
  return [stored, needsBlob(snapshot) ? await putBlob(store, address, snapshot, true) : snapshot];
}

function requestOf(
  address: Address,
  fence: Fence,
  commit: Commit,
  records: StoredRecord[],
  snapshot: Payload | undefined,
): CommitRequest {
  return {
    address,
    epoch: fence.epoch,
    node: fence.node,
    attempt: fence.attempt,
    entry: pack({ after: commit.after, at: Date.now(), records }),
    snapshot: commit.snapshot && { position: commit.snapshot.position, data: snapshot as Payload },
    unfinished: commit.unfinished,
    asleep: commit.asleep || undefined,
    wakeAt: commit.wakeAt,
    newestStamp: commit.newestStamp,
    first: commit.first || undefined,
    release: commit.release || undefined,
  };
}
