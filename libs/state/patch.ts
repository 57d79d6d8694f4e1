/**
 * The difference between two values. It is itself a value, and is stored as one (value.ts).
 *
 *     [REPLACE, value]
 *     [KEYS, change, …]            for an object, Map or Set; each key at most once
 *         [key]                    delete it
 *         [key, patch]             patch its value; a new key goes last
 *         [key, patch | null, 1]   move it to the end as well
 *     [SPLICE, hunk, …]            for an array, string (UTF-16 units) or bytes, or an object, Map or Set as its items
 *         [at, count, inserted]    replace `count` items
 *         [at, patch]              patch one item
 *
 * Hunks ascend and do not overlap; `at` counts in the value before the patch.
 */
export const REPLACE = 0;
export const KEYS = 1;
export const SPLICE = 2;

export type Patch = [typeof REPLACE, unknown] | [typeof KEYS, ...KeyChange[]] | [typeof SPLICE, ...Hunk[]];
export type KeyChange = [key: unknown] | [key: unknown, patch: Patch] | [key: unknown, patch: Patch | null, move: 1];
export type Splice = [at: number, count: number, inserted: unknown];
export type Hunk = Splice | [at: number, patch: Patch];
