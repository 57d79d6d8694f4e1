import { type Bytes, bufferOf, bytesTypeOf, type Fields, isPlain, itemsOf, kindOf } from "./kinds.ts";

const isOwn = Object.prototype.hasOwnProperty;

/** Whether `live` would be stored exactly as `stored` was, order included. `live` may be anything, even a cycle. */
export function equal(stored: unknown, live: unknown): boolean {
  if (typeof stored !== "object" || stored === null) return Object.is(stored, live);
  if (isPlain(stored) && isPlain(live)) return equalFields(stored, live);
  const kind = kindOf(stored);
  if (kind !== kindOf(live)) return false;
  switch (kind) {
    case "object":
      return equalFields(stored as Fields, live as Fields);
    case "date":
      return Object.is((stored as Date).getTime(), (live as Date).getTime());
    case "bytes":
      return (
        bytesTypeOf(stored as Bytes) === bytesTypeOf(live as Bytes) &&
        bufferOf(stored as Bytes).equals(bufferOf(live as Bytes))
      );
    default:
      return equalItems(itemsOf(stored), itemsOf(live));
  }
}

// This runs for every object of a state at every turn. V8 reads a for-in's own keys by position, without a look-up.
function equalFields(stored: Fields, live: Fields): boolean {
  const keys = Object.keys(stored);
  let index = 0;
  for (const key in live) {
    if (!isOwn.call(live, key)) continue;
    if (key !== keys[index++]) return false;
    const field = stored[key];
    if (typeof field === "string" ? field !== live[key] : !equal(field, live[key])) return false;
  }
  return index === keys.length;
}

function equalItems(stored: unknown[], live: unknown[]): boolean {
  if (stored.length !== live.length) return false;
  for (let index = 0; index < stored.length; index++) if (!equal(stored[index], live[index])) return false;
  return true;
}
