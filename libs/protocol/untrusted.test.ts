import { decode, ExtData, encode } from "@msgpack/msgpack";
import fc from "fast-check";
import { expect, test } from "vitest";
import { assertCompleteMessagePack } from "./untrusted.ts";

const INCOMPLETE = "it ends before its last value";
const sized = (size) => [
  "x".repeat(size),
  new Uint8Array(size),
  new ExtData(1, new Uint8Array(size)),
  Array(size).fill(null),
  Object.fromEntries(Array.from({ length: size }, (_, key) => [key, true])),
];
const numbers = [0.5, ...[7, 8, 16, 32].flatMap((bits) => [2 ** bits, -(2 ** bits)])];

test("every form of every type passes whole, and fails one byte short", () => {
  const values = [...numbers, ...[0, 1, 2, 4, 8, 16, 32, 256, 65_536].flatMap(sized)];
  for (const bytes of [encode(0.5, { forceFloat32: true }), ...values.map((value) => encode(value))]) {
    assertCompleteMessagePack(bytes);
    expect(() => assertCompleteMessagePack(bytes.subarray(0, -1))).toThrow(INCOMPLETE);
  }
});

test("a nested value passes, and none of its beginnings does", () => {
  fc.assert(
    fc.property(fc.jsonValue(), fc.nat(), (value, cut) => {
      const bytes = encode(value);
      assertCompleteMessagePack(bytes);
      expect(() => assertCompleteMessagePack(bytes.subarray(0, cut % bytes.length))).toThrow(INCOMPLETE);
    }),
    { seed: 1, numRuns: 500 },
  );
});

test("the decoder never runs out of bytes that have passed", () => {
  fc.assert(
    fc.property(fc.uint8Array({ maxLength: 12 }), (bytes) => {
      try {
        assertCompleteMessagePack(bytes);
        decode(bytes);
      } catch (error) {
        expect(error.message).not.toMatch(/Insufficient data|outside the bounds/);
      }
    }),
    { seed: 2, numRuns: 2000 },
  );
});

test.each(["ddffffffff", "dfffffffff", "dbffffffff", "dcffff".repeat(1000)])("a vast claim is refused (%#)", (hex) => {
  expect(() => assertCompleteMessagePack(Buffer.from(hex, "hex"))).toThrow(INCOMPLETE);
});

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
      expect(assertCompleteMessagePack(encode(value))).toBe(countOf(value));
    }),
    { seed: 1, numRuns: 50 },
  );
});
