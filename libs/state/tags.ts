import { MAX_BIGINT_BITS } from "./check.ts";
import {
  type Bytes,
  bufferOf,
  bytesTypeOf,
  collectionOf,
  type Fields,
  itemsOf,
  kindOf,
  makeBytes,
  setField,
} from "./kinds.ts";

/** Starts every tag. value.ts describes the format. */
const MARK = "\x7f";

const startsWithTag = (items: unknown[]): boolean => typeof items[0] === "string" && items[0].startsWith(MARK);

/** A copy of a storable value as JSON data. The contents of its byte arrays are added to `blobs`. */
export function tag(value: unknown, blobs: Uint8Array[]): unknown {
  const kind = kindOf(value);
  switch (kind) {
    case "object": {
      const copy: Fields = {};
      for (const key of Object.keys(value as Fields)) setField(copy, key, tag((value as Fields)[key], blobs));
      return copy;
    }
    case "array":
    case "map":
    case "set": {
      const items = Array.from(itemsOf(value), (item) => tag(item, blobs));
      return kind === "array" && !startsWithTag(items) ? items : [MARK + kind, items];
    }
    case "date":
      return [`${MARK}date`, (value as Date).getTime()];
    case "bytes":
      blobs.push(bufferOf(value as Bytes));
      return [MARK + bytesTypeOf(value as Bytes)];
    default:
      return tagPrimitive(value);
  }
}

function tagPrimitive(value: unknown): unknown {
  if (value === undefined) return [MARK];
  if (typeof value === "bigint") return [`${MARK}bigint`, String(value)];
  if (Object.is(value, -0)) return [`${MARK}number`, "-0"];
  return typeof value === "number" && !Number.isFinite(value) ? [`${MARK}number`, String(value)] : value;
}

/** The reverse of `tag`, in place, on what JSON.parse made of untrusted text. */
export function untag(json: unknown, blobs: Iterator<unknown>): unknown {
  if (typeof json !== "object" || json === null) return json;
  if (Array.isArray(json))
    return startsWithTag(json) ? revive(json[0].slice(MARK.length), json[1], blobs) : untagItems(json, blobs);
  const fields = json as Fields;
  for (const key of Object.keys(fields))
    if (typeof fields[key] === "object") setField(fields, key, untag(fields[key], blobs));
  return fields;
}

function untagItems(items: unknown, blobs: Iterator<unknown>): unknown[] {
  if (!Array.isArray(items)) throw new TypeError("The stored value holds a collection without items");
  for (let index = 0; index < items.length; index++) items[index] = untag(items[index], blobs);
  return items;
}

function revive(name: string, content: unknown, blobs: Iterator<unknown>): unknown {
  switch (name) {
    case "":
      return undefined;
    case "number":
      return Number(content);
    case "bigint":
      // A decimal digit holds more than three bits.
      if (typeof content !== "string" || content.length > MAX_BIGINT_BITS / 3)
        throw new TypeError("The stored value holds a bad BigInt");
      return BigInt(content);
    case "date":
      return new Date(typeof content === "number" ? content : Number.NaN);
    case "array":
      return untagItems(content, blobs);
    case "map":
    case "set":
      return collectionOf(name, untagItems(content, blobs));
    default: {
      const blob = blobs.next().value;
      if (!(blob instanceof Uint8Array)) throw new TypeError("The stored value lacks the content of a byte array");
      return makeBytes(name, blob);
    }
  }
}
