import { Decoder, Encoder } from "@msgpack/msgpack";

const decoder = new Decoder();
/** An encoder keeps its largest buffer for good, so it is only shared for messages that stay small. */
let shared = new Encoder({ ignoreUndefined: true });
const KEPT_BUFFER_BYTES = 1024 * 1024;

export function encode(message: unknown): Uint8Array {
  const view = shared.encodeSharedRef(message);
  if (view.length <= KEPT_BUFFER_BYTES) return Buffer.from(view);
  shared = new Encoder({ ignoreUndefined: true });
  return view;
}

/** Byte strings in the result are views of `bytes`: copy one before keeping it for long. */
export const decode = <Message>(bytes: Uint8Array): Message => decoder.decode(bytes) as Message;

export const decodeAll = <Message>(bytes: Uint8Array): Iterable<Message> =>
  decoder.decodeMulti(bytes) as Iterable<Message>;

/** A copy that shares its memory with nothing, so that keeping it keeps no larger buffer alive. */
export const detach = (bytes: Uint8Array): Uint8Array =>
  bytes.length * 2 >= bytes.buffer.byteLength ? bytes : new Uint8Array(bytes);
