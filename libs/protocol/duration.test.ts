import { expect, test } from "vitest";
import { toMilliseconds } from "./duration.ts";

test.each([
  [0, 0],
  [250, 250],
  ["250ms", 250],
  ["1.1s", 1100],
  ["30 m", 1_800_000],
  ["2h", 7_200_000],
  ["1d", 86_400_000],
])("%j is %i ms", (duration, milliseconds) => {
  expect(toMilliseconds(duration)).toBe(milliseconds);
});

test.each(["", "30", "-1s", "1e3s", "1w", "1s\n"])("the text %j is refused by name", (text) => {
  expect(() => toMilliseconds(text)).toThrow(`${JSON.stringify(text)} is not a duration`);
});

test.each([-1, Number.NaN, Number.POSITIVE_INFINITY])("the number %s is refused by name", (number) => {
  expect(() => toMilliseconds(number)).toThrow(`${number} is not a duration`);
});
