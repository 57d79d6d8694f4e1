import { DormouseError } from "../protocol/errors.ts";
import { type BlobRef, CHUNK_BYTES, chunkCountOf, INLINE_BYTES, isBlob, type Payload } from "../protocol/payload.ts";
import type { BlobStore } from "../protocol/store.ts";
import { digestOf } from "../protocol/task-key.ts";

/** Chunks of one blob in flight at once. */
const WINDOW = 4;

async function forEachChunk(size: number, move: (index: number) => Promise<void>): Promise<void> {
  const count = chunkCountOf(size);
  let next = 0;
  const lane = async (): Promise<void> => {
    try {
      while (next < count) await move(next++);
    } catch (error) {
      next = count;
      throw error;
    }
  };
  await Promise.all(Array.from({ length: Math.min(WINDOW, count) }, lane));
}

const chunkOf = (bytes: Uint8Array, index: number): Uint8Array =>
  bytes.subarray(index * CHUNK_BYTES, (index + 1) * CHUNK_BYTES);

export async function joinChunks(
  size: number,
  read: (index: number) => Promise<Uint8Array | null>,
): Promise<Uint8Array> {
  const bytes = Buffer.allocUnsafe(size);
  await forEachChunk(size, async (index) => {
    const chunk = await read(index);
    if (chunk?.length !== chunkOf(bytes, index).length) {
      throw new DormouseError("not_found", `chunk ${index} of ${size} stored bytes is missing or has the wrong size`);
    }
    bytes.set(chunk, index * CHUNK_BYTES);
  });
  return bytes;
}

/** Resolves once the blob is durable. Its id is its hash, so a repeat stores nothing new. */
export async function putBlob(store: BlobStore, owner: string, bytes: Uint8Array, finishing?: true): Promise<BlobRef> {
  const id = digestOf(bytes);
  await forEachChunk(bytes.length, (index) =>
    store.putChunk({ owner, id, index, data: chunkOf(bytes, index), finishing }),
  );
  return { id, size: bytes.length };
}

export const needsBlob = (payload: Payload | undefined): payload is Uint8Array =>
  payload instanceof Uint8Array && payload.length > INLINE_BYTES;

export async function bytesOf(store: BlobStore, owner: string, payload: Payload): Promise<Uint8Array> {
  return isBlob(payload)
    ? joinChunks(payload.size, (index) => store.getChunk({ owner, id: payload.id, index }))
    : payload;
}
