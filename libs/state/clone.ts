import { type Bytes, bufferOf, bytesTypeOf, collectionOf, type Fields, itemsOf, kindOf, makeBytes } from "./kinds.ts";

/** A deep copy of a storable value. Strings are shared, so the cost follows the number of objects. */
export function clone(value: unknown): unknown {
  const kind = kindOf(value);
  switch (kind) {
    case "object":
      return cloneFields(value as Fields);
    case "array":
      return cloneItems(value as unknown[]);
    case "map":
    case "set":
      return collectionOf(kind, cloneItems(itemsOf(value)));
    case "date":
      return new Date((value as Date).getTime());
    case "bytes":
      return makeBytes(bytesTypeOf(value as Bytes), bufferOf(value as Bytes));
    default:
      return value;
  }
}

function cloneFields(fields: Fields): Fields {
  // A spread copies an object's layout in one go, and keeps a key named __proto__ as data.
  const copy = { ...fields };
  for (const key in copy) {
    const field = copy[key];
    if (typeof field === "object" && Object.hasOwn(copy, key)) copy[key] = clone(field);
  }
  return copy;
}

function cloneItems(items: unknown[]): unknown[] {
  const copy = items.slice();
  for (let index = 0; index < copy.length; index++) {
    const item = copy[index];
    if (typeof item === "object") copy[index] = clone(item);
  }
  return copy;
}
