import { type Bytes, bufferOf, type Fields, itemsOf, kindOf, setField } from "./kinds.ts";
import { decodeValue, isJson } from "./value.ts";

/** An encoded value as one line of valid JSON, safe to splice into a response. Throws if the bytes are not a value. */
export function toJsonText(bytes: Uint8Array): string {
  if (!isJson(bytes)) return jsonTextOf(decodeValue(bytes));
  // A sandbox wrote the text: unchecked, it could add fields to a response, or events to a stream.
  const text = bufferOf(bytes).toString();
  const value = JSON.parse(text);
  return text.includes("\n") || text.includes("\r") ? JSON.stringify(value) : text;
}

/** A storable value as callers see it over HTTP. `undefined`, NaN and the infinities fare as in JSON.stringify. */
export const jsonTextOf = (value: unknown): string =>
  JSON.stringify(simplify(value, (bytes) => bytes.toString("base64"))) ?? "null";

/** The same for MessagePack, which has bytes and dates of its own. */
export const toWireValue = (value: unknown): unknown => simplify(value, (bytes) => bytes);

function simplify(value: unknown, fromBytes: (bytes: Buffer) => unknown): unknown {
  switch (kindOf(value)) {
    case "object": {
      const copy: Fields = {};
      for (const key of Object.keys(value as Fields)) setField(copy, key, simplify((value as Fields)[key], fromBytes));
      return copy;
    }
    case "array":
    case "map":
    case "set":
      return itemsOf(value).map((item) => simplify(item, fromBytes));
    case "bytes":
      return fromBytes(bufferOf(value as Bytes));
    default:
      return typeof value === "bigint" ? String(value) : value;
  }
}
