/**
 * The stored form of a value.
 *
 * Plain JSON data is its UTF-8 JSON text, so its first byte is ASCII.
 *
 * Anything else is a series of MessagePack `bin` values, so its first byte is not. The first is JSON text in which
 * an array that starts with a tag stands for what JSON lacks (`~` here is U+007F):
 *
 *     ["~"]                   undefined
 *     ["~number", "NaN"]      also "Infinity", "-Infinity" and "-0"
 *     ["~bigint", "123"]
 *     ["~date", 1700000000]   milliseconds, or null for an invalid date
 *     ["~map", [[k, v], …]]
 *     ["~set", [a, …]]
 *     ["~array", [a, …]]      an array whose own first item looks like a tag
 *     ["~Uint8Array"]         or any other type of bytes; its content is the next unused `bin`
 *
 * Nothing refers to anything else, so a decoded value is never far larger than its bytes.
 */
import { Decoder, encode } from "@msgpack/msgpack";
import { type Bounds, inspect } from "./check.ts";
import { clone } from "./clone.ts";
import { bufferOf } from "./kinds.ts";
import { tag, untag } from "./tags.ts";

export { ValueError } from "./check.ts";

export const isJson = (bytes: Uint8Array): boolean => (bytes[0] ?? 0) < 0x80;

/** Throws a ValueError that names the path from `root` if the value cannot be stored. */
export function checkValue(value: unknown, root: string, maxNesting: number): void {
  inspect(value, root, { nesting: maxNesting });
}

/** Throws as `checkValue` does. */
export const encodeValue = (value: unknown, root: string, maxNesting: number): Uint8Array =>
  encodeWithin(value, root, { nesting: maxNesting });

export function encodeWithin(value: unknown, root: string, bounds: Bounds): Uint8Array {
  const { special, hiddenToJson } = inspect(value, root, bounds);
  if (!special) return Buffer.from(JSON.stringify(hiddenToJson ? clone(value) : value));
  const blobs: Uint8Array[] = [];
  const text = Buffer.from(JSON.stringify(tag(value, blobs)));
  return Buffer.concat([text, ...blobs].map((bin) => encode(bin, { initialBufferSize: bin.length + 5 })));
}

const parse = (text: Uint8Array): unknown => JSON.parse(bufferOf(text).toString());

/** The bytes may be hostile. The result shares no memory with them. */
export function decodeValue(bytes: Uint8Array): unknown {
  if (isJson(bytes)) return parse(bytes);
  // The decoder allocates an array as soon as it reads its length, so it is allowed none.
  const bins = new Decoder({ maxArrayLength: 0, maxMapLength: 0 }).decodeMulti(bytes);
  const text = bins.next().value;
  if (!(text instanceof Uint8Array)) throw new TypeError("The stored value is neither JSON nor MessagePack bins");
  return untag(parse(text), bins);
}
