import fc from "fast-check";
import { expect, test } from "vitest";
import { encode } from "../protocol/codec.ts";
import { hasMoreValues } from "./value-count.ts";

function countOf(value) {
  if (typeof value !== "object" || value === null || value instanceof Uint8Array) return 1;
  const parts = Array.isArray(value) ? value : Object.entries(value).flat();
  return parts.reduce((sum, part) => sum + countOf(part), 1);
}

test("counts every key and value, and no byte of a string", () => {
  const values = fc.array(
    fc.oneof(fc.jsonValue(), fc.maxSafeInteger(), fc.uint8Array({ maxLength: 400, size: "max" })),
    { maxLength: 30, size: "max" },
  );
  fc.assert(
    fc.property(values, (value) => {
      expect(hasMoreValues(encode(value), countOf(value))).toBe(false);
      expect(hasMoreValues(encode(value), countOf(value) - 1)).toBe(true);
    }),
    { seed: 1, numRuns: 50 },
  );
});
