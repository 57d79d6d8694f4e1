import { expect, test } from "vitest";
import { shortageOf } from "./capacity.ts";
import { Pressure } from "./pressure.ts";

/** Each step is a time in seconds, the memory in use of 1000, and what the sessions weigh. */
function play(...steps) {
  const pressure = new Pressure(0.8, 5000);
  return steps.map(([seconds, usedBytes, weight]) => {
    const relief = pressure.sampled({ now: seconds * 1000, usedBytes, limitBytes: 1000, weigh: () => weight });
    return relief ? `${relief.reason} ${relief.bytes}` : "";
  });
}

test("memory must stay above the threshold for the whole time", () => {
  expect(play([0, 850, 500], [4, 700, 500], [5, 850, 500], [9, 850, 500], [10, 850, 500])).toEqual([
    "",
    "",
    "",
    "",
    "sustained 100",
  ]);
});

test("a nearly full node waits for nothing but its last round", () => {
  expect(play([0, 950, 500], [0.1, 950, 300], [0.6, 920, 300])).toEqual(["nearly-full 200", "", "nearly-full 170"]);
});

test("memory that has been freed and does not show is not freed again, until it is used again", () => {
  const story = play([0, 850, 500], [5, 850, 500], [6, 850, 400], [60, 820, 400], [61, 850, 480]);
  expect(story).toEqual(["", "sustained 100", "", "", "sustained 80"]);
});

test("growth that is not the sessions' is still answered", () => {
  expect(play([0, 810, 500], [5, 810, 500], [6, 880, 440]).at(-1)).toBe("sustained 70");
});

test.each([
  ["idle sessions give way", { working: 9 }, undefined],
  ["kept ones do not", { working: 9, kept: 1 }, "sessions"],
  ["nearly full and at work", { working: 1, isNearlyFull: true }, "memory"],
  ["nearly full of its own sessions", { isNearlyFull: true, sessionsShare: () => 0.5 }, "memory"],
  ["nearly full of other programs, and with nothing to do", { isNearlyFull: true }, undefined],
])("capacity: %s", (_, load, shortage) => {
  const calm = { working: 0, kept: 0, maxSessions: 10, isNearlyFull: false, sessionsShare: () => 0 };
  expect(shortageOf({ ...calm, ...load })).toBe(shortage);
});
