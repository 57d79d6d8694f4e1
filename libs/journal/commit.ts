import type { Address } from "../protocol/address.ts";
import type { Payload } from "../protocol/payload.ts";
import { payloadOf, type StoredRecord } from "../protocol/records.ts";
import type { BlobStore, CommitRequest, Fence } from "../protocol/store.ts";
import type { Commit } from "../session/messages.ts";
import { needsBlob, putBlob } from "./blobs.ts";
import { pack } from "./packing.ts";

/** Puts a commit into its stored form. Large values go ahead as blobs, so they are durable before it names them. */
export async function prepareCommit(
  store: BlobStore,
  address: Address,
  fence: Fence,
  commit: Commit,
): Promise<CommitRequest> {
  const records: StoredRecord[] = [];
  for (const record of commit.records) {
    const field = record.type === "accepted" ? "input" : "data";
    const data = payloadOf(record);
    records.push(
      needsBlob(data) ? ({ ...record, [field]: await putBlob(store, address, data, true) } as StoredRecord) : record,
    );
  }
  let snapshot: CommitRequest["snapshot"];
  if (commit.snapshot) {
    const packed: Payload = pack(commit.snapshot);
    const data = needsBlob(packed) ? await putBlob(store, address, packed, true) : packed;
    snapshot = { position: commit.snapshot.position, data };
  }
  return {
    address,
    epoch: fence.epoch,
    node: fence.node,
    attempt: fence.attempt,
    entry: pack({ after: commit.after, at: Date.now(), records }),
    snapshot,
    unfinished: commit.unfinished,
    asleep: commit.asleep || undefined,
    wakeAt: commit.wakeAt,
    newestStamp: commit.newestStamp,
    first: commit.first || undefined,
    release: commit.release || undefined,
  };
}
