import fc from "fast-check";
import { expect, test } from "vitest";
import { decodeValue, encodeValue } from "../state/value.ts";
import { Mask } from "./mask.ts";

const SECRET = 'ab"a/b é-secret';
const mask = new Mask([SECRET]);

test("a stream is masked as its whole is, wherever it is cut", () => {
  const words = fc.array(fc.constantFrom(SECRET, SECRET.slice(0, 5), encodeURIComponent(SECRET), "a", " "));
  const property = fc.property(words, fc.integer({ min: 1, max: 30 }), (parts, size) => {
    const whole = Buffer.from(parts.join(""));
    const stream = mask.stream();
    const pieces = [];
    for (let at = 0; at < whole.length; at += size) pieces.push(stream(whole.subarray(at, at + size), false));
    const masked = Buffer.concat([...pieces, stream(undefined, true)]);
    expect(masked).toEqual(mask.bytes(whole));
    expect(masked.includes("secret")).toBe(false);
  });
  fc.assert(property, { seed: 1 });
});

test("a masked value can still be decoded", () => {
  const through = (masking, value) => decodeValue(masking.value(encodeValue(value, "value", 10)));
  expect(through(mask, [SECRET, Buffer.from(SECRET)])).toEqual(["*".repeat(17), Buffer.from("*".repeat(16))]);
  expect(through(new Mask(['{"key":"abc"}']), [{ key: "abc" }])).toBe("[secret]");
});
