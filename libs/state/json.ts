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
export const jsonTextOf = (value: unknown): string => JSON.stringify(asJson(value)) ?? "null";

function asJson(value: unknown): unknown {
  switch (kindOf(value)) {
    case "object": {
      const copy: Fields = {};
      for (const key of Object.keys(value as Fields)) setField(copy, key, asJson((value as Fields)[key]));
      return copy;
    }
    case "array":
    case "map":
    case "set":
      return itemsOf(value).map(asJson);
    case "bytes":
      return bufferOf(value as Bytes).toString("base64");
    default:
      return typeof value === "bigint" ? String(value) : value;
  }
}
