import { align, type Gap, type Sequences } from "./align.ts";
import { alignText } from "./align-text.ts";
import { type Bounds, inspect } from "./check.ts";
import { equal } from "./equal.ts";
import { Hasher } from "./hash.ts";
import { compareKeys } from "./key-order.ts";
import { keyedOf } from "./keyed.ts";
import { type Bytes, bufferOf, bytesTypeOf, type Fields, itemsOf, kindOf } from "./kinds.ts";
import { type Hunk, KEYS, type KeyChange, type Patch, REPLACE, SPLICE } from "./patch.ts";

/** Shorter strings are replaced, not spliced. */
const MIN_SPLICED = 128;
/** With more keys out of place, a collection is compared as a sequence. */
const MAX_MOVES = 16;
const ANCHOR_LENGTHS = [512, 64, 8, 1];

/**
 * The patch that turns `stored` into `live`, or undefined if they are equal. It points into `live`.
 * Throws a ValueError, with only the end of the path, if what is new in `live` cannot be stored.
 */
export const diff = (stored: unknown, live: unknown, bounds: Bounds): Patch | undefined =>
  new Differ(bounds).diff(stored, live, 0);

const isObject = (value: unknown): boolean => typeof value === "object" && value !== null;

/** A cheap guess at whether one item is an edit of the other. */
function likeness(stored: unknown, live: unknown): number {
  if (typeof stored === "string" && typeof live === "string")
    return Number(stored.slice(0, 16) === live.slice(0, 16)) + Number(stored.slice(-16) === live.slice(-16));
  if (!isObject(stored) || kindOf(stored) !== kindOf(live) || kindOf(stored) === "bytes") return 0;
  let score = 1;
  for (const [key, field] of Object.entries(stored as Fields)) {
    const liveField = (live as Fields)[key];
    if (typeof field === "string") score += likeness(field, liveField);
    else if (field === liveField) score++;
  }
  return score;
}

const spliceOf = (gaps: Gap[], slice: (from: number, to: number) => unknown): Patch => [
  SPLICE,
  ...gaps.map((gap): Hunk => [gap.from, gap.to - gap.from, slice(gap.liveFrom, gap.liveTo)]),
];

/** Throughout, `depth` is the number of collections around the values passed. */
class Differ {
  private readonly bounds: Bounds;
  private hasher: Hasher | undefined;

  constructor(bounds: Bounds) {
    this.bounds = bounds;
  }

  diff(stored: unknown, live: unknown, depth: number): Patch | undefined {
    if (Object.is(stored, live)) return undefined;
    if (typeof stored === "string" && typeof live === "string" && Math.min(stored.length, live.length) >= MIN_SPLICED)
      return spliceOf(alignText(stored, live), (from, to) => live.slice(from, to));
    const kind = kindOf(stored);
    if (kind === undefined || kind !== kindOf(live)) return this.replace(live, depth);
    if (kind === "array") return this.diffItems(stored as unknown[], live as unknown[], depth);
    if (kind !== "date" && kind !== "bytes") return this.diffKeyed(kind, stored, live, depth);
    if (equal(stored, live)) return undefined;
    if (kind === "date" || bytesTypeOf(stored as Bytes) !== bytesTypeOf(live as Bytes)) return [REPLACE, live];
    const buffer = bufferOf(live as Bytes);
    const gaps = alignText(bufferOf(stored as Bytes).toString("latin1"), buffer.toString("latin1"));
    return spliceOf(gaps, (from, to) => buffer.subarray(from, to));
  }

  private checked<T>(live: T, depth: number): T {
    inspect(live, "state", this.bounds, depth);
    return live;
  }

  private replace(live: unknown, depth: number): Patch {
    return [REPLACE, this.checked(live, depth)];
  }

  private diffKeyed(kind: "object" | "map" | "set", from: unknown, to: unknown, depth: number): Patch | undefined {
    // A Map's or an object's items are pairs, which are no level of the value.
    const asItems = () => this.diffItems(itemsOf(from), itemsOf(to), kind === "set" ? depth : depth - 1);
    const stored = keyedOf(kind, from);
    const live = keyedOf(kind, to);
    const keys = stored.keys();
    const liveKeys = live.keys();
    // A key that is an object cannot be named in a patch.
    if (kind !== "object" && (keys.some(isObject) || liveKeys.some(isObject))) return asItems();
    const { fates, moves, deleted } = compareKeys(stored, live, keys, liveKeys, kind === "object");
    if (moves > MAX_MOVES) return asItems();

    const changes = deleted.map((key): KeyChange => [key]);
    liveKeys.forEach((key, index) => {
      if (fates[index] === "added") {
        changes.push([this.checked(key, depth + 1), this.replace(live.get(key), depth + 1)]);
        return;
      }
      const patch = this.diff(stored.get(key), live.get(key), depth + 1);
      if (fates[index] === "moved") changes.push([key, patch ?? null, 1]);
      else if (patch) changes.push([key, patch]);
    });
    return changes.length > 0 ? [KEYS, ...changes] : undefined;
  }

  private diffItems(stored: unknown[], live: unknown[], depth: number): Patch | undefined {
    // A sparse array can be far too long even to slice; this refuses it by its length.
    if (live.length > (this.bounds.stateBytes ?? Infinity)) this.checked(live, depth);
    const hunks: Hunk[] = [];
    const splice = (at: number, count: number, liveAt: number, liveCount: number): void => {
      if (count + liveCount > 0) hunks.push([at, count, this.checked(live.slice(liveAt, liveAt + liveCount), depth)]);
    };
    for (const { from, to, liveFrom, liveTo } of align(
      this.sequences(stored, live, depth),
      stored.length,
      live.length,
    )) {
      // Items that face each other across a gap are taken for edits, counted from the end where they look more alike.
      const paired =
        isObject(stored[from]) || typeof stored[from] === "string" ? Math.min(to - from, liveTo - liveFrom) : 0;
      const removed = to - from - paired;
      const inserted = liveTo - liveFrom - paired;
      const fromEnd =
        paired > 0 &&
        removed + inserted > 0 &&
        likeness(stored[to - 1], live[liveTo - 1]) > likeness(stored[from], live[liveFrom]);
      if (fromEnd) splice(from, removed, liveFrom, inserted);
      for (let pair = 0; pair < paired; pair++) {
        const at = from + pair + (fromEnd ? removed : 0);
        const patch = this.diff(stored[at], live[liveFrom + pair + (fromEnd ? inserted : 0)], depth + 1);
        if (patch) hunks.push([at, patch]);
      }
      if (!fromEnd) splice(from + paired, removed, liveFrom + paired, inserted);
    }
    return hunks.length > 0 ? [SPLICE, ...hunks] : undefined;
  }

  private sequences(stored: unknown[], live: unknown[], depth: number): Sequences {
    return {
      anchorLengths: ANCHOR_LENGTHS,
      run(at, liveAt, max, step) {
        let common = 0;
        for (let offset = step === 1 ? 0 : -1; common < max; common++, offset += step)
          if (!equal(stored[at + offset], live[liveAt + offset])) break;
        return common;
      },
      tokens: (gap) => {
        this.hasher ??= new Hasher();
        const hash = this.hasher.hash.bind(this.hasher);
        // Checked first, or a cycle would be hashed for ever.
        const liveItems = this.checked(live.slice(gap.liveFrom, gap.liveTo), depth);
        return [Int32Array.from(stored.slice(gap.from, gap.to), hash), Int32Array.from(liveItems, hash)];
      },
    };
  }
}
