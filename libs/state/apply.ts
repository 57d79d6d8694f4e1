import { inspect, UNBOUNDED } from "./check.ts";
import { keyedOf } from "./keyed.ts";
import { type Bytes, bufferOf, bytesTypeOf, collectionOf, itemsOf, kindOf, makeBytes } from "./kinds.ts";
import { type Hunk, KEYS, type KeyChange, type Patch, REPLACE, SPLICE, type Splice } from "./patch.ts";

/** What patches add to a load beyond their own size, counted in bytes: the data they drop and the data they move. */
export interface Waste {
  bytes: number;
}

// Moving data is far cheaper than parsing it: this many count as one byte.
const MOVED_BYTES = 256;
const MOVED_ITEMS = 32;
// Each splice in place moves the array's tail, and passes its items on the stack.
const MAX_SPLICES_IN_PLACE = 4;
const MAX_ITEMS_IN_PLACE = 1024;

function expect(condition: boolean): asserts condition {
  if (!condition) throw new TypeError("The stored patch does not fit the state");
}

const weightOf = (value: unknown): number => inspect(value, "state", UNBOUNDED).weight;

/**
 * Returns the patched value, reusing both `target` and the values in `patch`.
 * The patch may be hostile: it reaches only own fields, and each of them once, so the time is linear.
 */
export function applyPatch(target: unknown, patch: unknown, waste: Waste): unknown {
  expect(Array.isArray(patch));
  const [type, ...steps] = patch as Patch;
  if (type === REPLACE) {
    waste.bytes += weightOf(target);
    return steps[0];
  }
  expect(steps.every(Array.isArray));
  if (type === KEYS) return applyKeys(target, steps as KeyChange[], waste);
  expect(type === SPLICE);
  return applyHunks(target, steps as Hunk[], waste);
}

function applyKeys(target: unknown, changes: KeyChange[], waste: Waste): unknown {
  const kind = kindOf(target);
  expect(kind === "object" || kind === "map" || kind === "set");
  expect(changes.length === 1 || new Set(changes.map(([key]) => key)).size === changes.length);
  const keyed = keyedOf(kind, target);
  for (const [key, patch, move] of changes) {
    expect(kind !== "object" || typeof key === "string");
    const value = keyed.has(key) ? keyed.get(key) : undefined;
    if (patch === undefined || move) keyed.delete(key);
    if (patch === undefined) waste.bytes += weightOf(value);
    else keyed.set(key, patch === null ? value : applyPatch(value, patch, waste));
  }
  return target;
}

function applyHunks(target: unknown, hunks: Hunk[], waste: Waste): unknown {
  if (typeof target === "string") return spliceText(target, hunks, waste);
  const kind = kindOf(target);
  if (kind === "array") return spliceItems(target as unknown[], hunks, waste);
  if (kind === "bytes") return spliceBytes(target as Bytes, hunks, waste);
  expect(kind === "object" || kind === "map" || kind === "set");
  const items = spliceItems(itemsOf(target), hunks, waste);
  expect(kind !== "object" || items.every((pair) => Array.isArray(pair) && typeof pair[0] === "string"));
  waste.bytes += items.length;
  return collectionOf(kind, items);
}

function checkHunks(hunks: Hunk[], length: number, canInsert: (inserted: unknown) => boolean): void {
  let end = 0;
  for (const hunk of hunks) {
    const count = hunk.length === 2 ? 1 : hunk[1];
    expect(Number.isInteger(hunk[0]) && Number.isInteger(count) && hunk[0] >= end && count >= 0);
    expect(canInsert(hunk.length === 2 ? [] : hunk[2]));
    end = hunk[0] + count;
  }
  expect(end <= length);
}

/** The kept and inserted pieces of the result, in order. */
function piecesOf<T>(splices: Splice[], slice: (from: number, to?: number) => T): T[] {
  const pieces: T[] = [];
  let from = 0;
  for (const [at, count, inserted] of splices) {
    pieces.push(slice(from, at), inserted as T);
    from = at + count;
  }
  pieces.push(slice(from));
  return pieces;
}

const removedBy = (splices: Splice[]): number => splices.reduce((sum, [, count]) => sum + count, 0);

function spliceText(text: string, hunks: Hunk[], waste: Waste): string {
  checkHunks(hunks, text.length, (inserted) => typeof inserted === "string");
  const splices = hunks as Splice[];
  // The engine appends without copying.
  if (splices.length === 1 && splices[0]?.[0] === text.length) return text + splices[0][2];
  waste.bytes += removedBy(splices) + text.length / MOVED_BYTES;
  return piecesOf(splices, (from, to) => text.slice(from, to)).join("");
}

function spliceBytes(bytes: Bytes, hunks: Hunk[], waste: Waste): Bytes {
  const buffer = bufferOf(bytes);
  checkHunks(hunks, buffer.length, (inserted) => inserted instanceof Uint8Array);
  const splices = hunks as Splice[];
  waste.bytes += removedBy(splices) + buffer.length / MOVED_BYTES;
  return makeBytes(bytesTypeOf(bytes), Buffer.concat(piecesOf(splices, (from, to) => buffer.subarray(from, to))));
}

function spliceItems(items: unknown[], hunks: Hunk[], waste: Waste): unknown[] {
  checkHunks(hunks, items.length, Array.isArray);
  const splices: [number, number, unknown[]][] = [];
  for (const hunk of hunks) {
    const at = hunk[0];
    if (hunk.length === 2) items[at] = applyPatch(items[at], hunk[1], waste);
    else {
      if (hunk[1] > 0) waste.bytes += weightOf(items.slice(at, at + hunk[1]));
      splices.push([at, hunk[1], hunk[2] as unknown[]]);
    }
  }
  if (splices.length > MAX_SPLICES_IN_PLACE || splices.some((splice) => splice[2].length > MAX_ITEMS_IN_PLACE)) {
    waste.bytes += items.length;
    return piecesOf(splices, (from, to) => items.slice(from, to)).flat();
  }
  for (const [at, count, inserted] of splices.reverse()) {
    waste.bytes += (items.length - at) / MOVED_ITEMS;
    items.splice(at, count, ...inserted);
  }
  return items;
}
