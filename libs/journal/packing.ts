/** Entries and snapshots as stored: one byte that names the form, then MessagePack, as it is or as an LZ4 block. */

import { compressSync, uncompressSync } from "lz4-napi";
import { decode, encode } from "../protocol/codec.ts";
import { DormouseError } from "../protocol/errors.ts";
import { isBlob } from "../protocol/payload.ts";
import { type Entry, isTaskRecord, payloadOf, type Snapshot, type TaskRecord } from "../protocol/records.ts";
import type { TaskKey } from "../protocol/task-key.ts";

const PLAIN = 1;
const LZ4 = 2;
const COMPRESS_FROM_BYTES = 16 * 1024;

export function pack(value: Entry | Snapshot): Uint8Array {
  const plain = encode(value) as Buffer;
  const compressed = plain.length >= COMPRESS_FROM_BYTES ? compressSync(plain) : plain;
  const body = compressed.length < plain.length ? compressed : plain;
  const packed = Buffer.allocUnsafe(body.length + 1);
  packed[0] = body === plain ? PLAIN : LZ4;
  packed.set(body, 1);
  return packed;
}

function unpack<Value>(bytes: Uint8Array): Value {
  if (bytes[0] === PLAIN) return decode(bytes.subarray(1));
  if (bytes[0] === LZ4) return decode(uncompressSync(bytes.subarray(1)));
  throw new DormouseError("internal", `the journal has format ${bytes[0]}, which a newer release wrote`);
}

export const unpackEntry = unpack<Entry>;
export const unpackSnapshot = unpack<Snapshot>;

export const endOf = ({ after, records }: Entry): number => after + records.length;

/** The tasks that the entry says something new about. */
export const taskKeysIn = ({ records }: Entry): TaskKey[] => [
  ...new Set(records.filter(isTaskRecord).map(({ key }) => key)),
];

export const latestRecordOf = ({ records }: Entry, key: TaskKey): TaskRecord | undefined =>
  records.findLast((record): record is TaskRecord => isTaskRecord(record) && record.key === key);

export function blobsIn({ records }: Entry): string[] {
  const ids: string[] = [];
  for (const record of records) {
    const payload = payloadOf(record);
    if (isBlob(payload)) ids.push(payload.id);
  }
  return ids;
}

export const tokensIn = ({ records }: Entry): number =>
  records.reduce((sum, record) => sum + (record.type === "spent" ? record.usage.input + record.usage.output : 0), 0);
