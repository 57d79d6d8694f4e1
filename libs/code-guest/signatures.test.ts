import { expect, test } from "vitest";
import { isUnchanged, sign } from "./signatures.ts";

const STATS = { ino: 1, size: 2, mtimeMs: 3, ctimeMs: 1000 };

test("a file is read again if it could have changed within one tick of the clock", () => {
  const entry = { kind: "file", mode: 0, mtime: 3, pieces: [] };
  sign(entry, STATS, 1010);
  expect(isUnchanged(entry, STATS)).toBe(false);
  sign(entry, STATS, 1100);
  expect(isUnchanged(entry, STATS)).toBe(true);
  for (const field of Object.keys(STATS)) expect(isUnchanged(entry, { ...STATS, [field]: 9 })).toBe(false);
});
