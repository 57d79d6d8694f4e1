/** Entries and snapshots as stored: one byte that names the form, then MessagePack, as it is or compressed. */

import { promisify } from "node:util";
import { brotliCompress, brotliDecompressSync, constants } from "node:zlib";
import { compressSync, uncompressSync } from "lz4-napi";
import { decode, encodeBriefly } from "../protocol/codec.ts";
import { DormouseError } from "../protocol/errors.ts";
import { isBlob } from "../protocol/payload.ts";
import { type Entry, isTaskRecord, payloadOf, type Snapshot, type TaskRecord } from "../protocol/records.ts";
import type { TaskKey } from "../protocol/task-key.ts";
import { bufferOf } from "../state/kinds.ts";
import { abridge, restore } from "./abridge.ts";

/** The first byte. A segment is a run of entries, which only the state-store makes and reads. */
export const FORMS = { plain: 1, lz4: 2, brotli: 3, segment: 4 };
/** Every turn packs entries, and compressing small ones would slow it. Snapshots are rare. */
const COMPRESS_FROM_BYTES = { entry: 16 * 1024, snapshot: 1024 };
/** Higher qualities take much longer to save little. */
const BROTLI_QUALITY = 5;

function withForm(form: number, body: Uint8Array): Buffer {
  const packed = Buffer.allocUnsafe(body.length + 1);
  packed[0] = form;
  packed.set(body, 1);
  return packed;
}

export function pack(value: Entry | Snapshot): Uint8Array {
  const plain = encodeBriefly("records" in value ? abridge(value) : value);
  const from = "records" in value ? COMPRESS_FROM_BYTES.entry : COMPRESS_FROM_BYTES.snapshot;
  const compressed = plain.length >= from ? compressSync(bufferOf(plain)) : plain;
  return compressed.length < plain.length ? withForm(FORMS.lz4, compressed) : withForm(FORMS.plain, plain);
}

/** Compresses on a thread of the pool. It finds copies megabytes apart, where LZ4 looks back 64 KB. */
export async function withBrotli(form: number, body: Uint8Array): Promise<Buffer> {
  const params = { [constants.BROTLI_PARAM_QUALITY]: BROTLI_QUALITY, [constants.BROTLI_PARAM_SIZE_HINT]: body.length };
  return withForm(form, await promisify(brotliCompress)(body, { params }));
}

/** The MessagePack in any form. */
export function bodyOf(packed: Uint8Array): Uint8Array {
  const [form, rest] = [packed[0], packed.subarray(1)];
  if (form === FORMS.plain) return rest;
  if (form === FORMS.lz4) return uncompressSync(rest);
  if (form === FORMS.brotli || form === FORMS.segment) return brotliDecompressSync(rest);
  throw new DormouseError("internal", `the journal has format ${form}, which a newer release wrote`);
}

/** The same value in the plain form, in which a stronger compression can find its text. */
export const uncompressed = (packed: Uint8Array): Uint8Array =>
  packed[0] === FORMS.plain ? packed : withForm(FORMS.plain, bodyOf(packed));

const unpack = <Value>(packed: Uint8Array): Value => decode(bodyOf(packed));

export const unpackEntry = (packed: Uint8Array): Entry => restore(unpack<Entry>(packed));
export const unpackSnapshot = unpack<Snapshot>;

export const endOf = ({ after, records }: Entry): number => after + records.length;

/** The tasks that the entry says something new about. */
export function taskKeysIn({ records }: Entry): TaskKey[] {
  const keys: TaskKey[] = [];
  for (const record of records) if (isTaskRecord(record) && record.key !== keys.at(-1)) keys.push(record.key);
  return keys.length > 1 ? [...new Set(keys)] : keys;
}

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
