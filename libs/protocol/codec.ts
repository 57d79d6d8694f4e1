import { Decoder, Encoder, type ExtensionCodecType } from "@msgpack/msgpack";

/** An encoder keeps its largest buffer for good, so it is only shared for messages that stay small. */
const KEPT_BUFFER_BYTES = 1024 * 1024;
/** Our own messages have no dates, and looking for them in every object is not free. */
const NO_EXTENSIONS: ExtensionCodecType<undefined> = { tryToEncode: () => null, decode: () => null };

const newEncoder = (): Encoder => new Encoder({ ignoreUndefined: true, extensionCodec: NO_EXTENSIONS });
let shared = newEncoder();
const decoder = new Decoder();

/** The result is only good until the next encoding: copy it at once. */
export function encodeBriefly(message: unknown): Uint8Array {
  const view = shared.encodeSharedRef(message);
  if (view.length > KEPT_BUFFER_BYTES) shared = newEncoder();
  return view;
}

export function encode(message: unknown): Uint8Array {
  const view = encodeBriefly(message);
  if (view.length > KEPT_BUFFER_BYTES) return view;
  const copy = Buffer.allocUnsafe(view.length);
  copy.set(view);
  return copy;
}

/** Byte strings in the result are views of `bytes`: copy one before keeping it for long. */
export const decode = <Message>(bytes: Uint8Array): Message => decoder.decode(bytes) as Message;

export const decodeAll = <Message>(bytes: Uint8Array): Iterable<Message> =>
  decoder.decodeMulti(bytes) as Iterable<Message>;

/** A copy that shares its memory with nothing, so that keeping it keeps no larger buffer alive. */
export const detach = (bytes: Uint8Array): Uint8Array =>
  bytes.length * 2 >= bytes.buffer.byteLength ? bytes : new Uint8Array(bytes);
