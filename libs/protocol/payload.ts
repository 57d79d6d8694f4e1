/** Bytes kept beside a session's journal in chunks, because they are too large for one message or script. */
export interface BlobRef {
  id: string;
  size: number;
}

export type Payload = Uint8Array | BlobRef;

/** Anything larger travels and is stored as a blob. */
export const INLINE_BYTES = 128 * 1024;
/** The size of every chunk of a blob but the last. */
export const CHUNK_BYTES = 256 * 1024;

export const BLOB_ID = /^[A-Za-z0-9_-]{1,64}$/;

export const isBlob = (payload: Payload | undefined): payload is BlobRef =>
  payload !== undefined && !(payload instanceof Uint8Array);

export const chunkCountOf = (size: number): number => Math.ceil(size / CHUNK_BYTES);

/** What a payload costs wherever it is held or sent as it is. */
export const inlineSizeOf = (payload: Payload | undefined): number =>
  payload instanceof Uint8Array ? payload.length : 0;

/** The input of a message that needs none: JSON's null. */
export const NO_INPUT: Uint8Array = new TextEncoder().encode("null");
