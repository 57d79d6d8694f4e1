import type { Keyed } from "./keyed.ts";

/** What happened to a key: it stays in its place, is new, or must move to the end to give the live order. */
type Fate = "kept" | "added" | "moved";

const NO_KEY = Symbol();

/** Objects keep such keys first and in numeric order, whenever they were added. */
const isIndex = (key: unknown): boolean => key === String(Number(key) >>> 0) && key !== "4294967295";

/** The fate of each of `liveKeys`, and the keys that are gone. */
export function compareKeys(
  stored: Keyed,
  live: Keyed,
  keys: unknown[],
  liveKeys: unknown[],
  sortsIndexes: boolean,
): { fates: Fate[]; moves: number; deleted: unknown[] } {
  const deleted: unknown[] = [];
  let next = 0;
  let moves = 0;

  /** Passes stored keys up to and including `key`, or all that are left. */
  function seek(key: unknown): boolean {
    while (next < keys.length) {
      const passed = keys[next++];
      if (Object.is(passed, key)) return true;
      if (!live.has(passed)) deleted.push(passed);
    }
    return false;
  }

  const fates = liveKeys.map((key): Fate => {
    if ((next < keys.length && keys[next] === key) || stored.has(key)) {
      if (seek(key)) return "kept";
      moves++;
      return "moved";
    }
    // A new key goes last, so every key after it has to move.
    if (!(sortsIndexes && isIndex(key))) seek(NO_KEY);
    return "added";
  });
  seek(NO_KEY);
  return { fates, moves, deleted };
}
