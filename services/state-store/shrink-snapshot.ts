import { bytesOf } from "../../libs/journal/blobs.ts";
import { bodyOf, FORMS, withBrotli } from "../../libs/journal/packing.ts";
import type { Address } from "../../libs/protocol/address.ts";
import { CHUNK_BYTES, chunkCountOf, INLINE_BYTES, isBlob, type Payload } from "../../libs/protocol/payload.ts";
import { digestOf } from "../../libs/protocol/task-key.ts";
import { redisBlobs } from "./redis-blobs.ts";
import { asBuffer, type Scripts } from "./scripts.ts";

/** Below this LZ4 has already found the copies. */
const SMALLEST_BYTES = 32 * 1024;
/** Bounds what one script writes, and what a wake has to expand. */
const LARGEST_BYTES = 4 * 1024 * 1024;
const LARGEST_BODY_BYTES = 8 * 1024 * 1024;

/** Brotli is slower to expand than LZ4. A wake gains that back only if it has much less to fetch. */
async function shrunk(scripts: Scripts, address: Address, snapshot: Payload): Promise<Buffer | undefined> {
  const size = isBlob(snapshot) ? snapshot.size : snapshot.length;
  if (size < SMALLEST_BYTES || size > LARGEST_BYTES) return undefined;
  const blobs = redisBlobs(scripts, () => false);
  const body = bodyOf(await bytesOf(blobs, address, snapshot));
  if (body.length > LARGEST_BODY_BYTES) return undefined;
  const packed = await withBrotli(FORMS.brotli, body);
  return packed.length <= size / 2 ? packed : undefined;
}

/** A conversation's snapshot holds its history twice, as state and as the last request. This stores it once. */
export async function shrinkSnapshot(scripts: Scripts, address: Address, snapshot: Payload): Promise<boolean> {
  const old = isBlob(snapshot) ? ["id", snapshot.id] : ["data", asBuffer(snapshot)];
  const packed = (await shrunk(scripts, address, snapshot)) ?? Buffer.alloc(0);
  const id = packed.length > INLINE_BYTES ? digestOf(packed) : "";
  // They go with the swap, so that one which loses to an erase leaves nothing behind.
  const chunks = Array.from({ length: chunkCountOf(packed.length) }, (_, index) =>
    packed.subarray(index * CHUNK_BYTES, (index + 1) * CHUNK_BYTES),
  );
  return (await scripts.onOwner("swap-snapshot", address, ...old, id, packed.length, ...chunks)) === 1;
}
