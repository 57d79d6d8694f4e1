import { expect, test } from "vitest";
import { firstRunOf, nextRunOf } from "./cron.ts";

const cronOf = (expression, timezone = "UTC") => ({ expression, timezone, overlap: "skip" as const });

function runs(cron, from, count) {
  let time = Date.parse(from);
  return Array.from({ length: count }, () => {
    time = firstRunOf(cron, time);
    return new Date(time).toISOString().slice(5, 16);
  });
}

test("a daily run keeps its local time across daylight saving", () => {
  expect(runs(cronOf("0 9 * * *", "America/New_York"), "2027-03-13T00:00Z", 2)).toEqual(["03-13T14:00", "03-14T13:00"]);
});

test("a local time that is skipped or repeated runs once on that day", () => {
  const daysOf = (from) => runs(cronOf("30 2 * * *", "Europe/Berlin"), from, 3).map((run) => run.slice(0, 5));
  expect(daysOf("2027-03-26T12:00Z")).toEqual(["03-27", "03-28", "03-29"]);
  expect(daysOf("2027-10-29T12:00Z")).toEqual(["10-30", "10-31", "11-01"]);
});

test.each([
  ["Europe/Berlin", "2027-10-30T23:00Z"],
  ["Europe/Berlin", "2027-03-27T23:00Z"],
  ["America/New_York", "2027-11-07T04:00Z"],
  ["Australia/Lord_Howe", "2027-04-03T13:00Z"],
])("the next run is in the future while the clocks of %s change after %s", (timezone, from) => {
  for (const expression of ["*/20 * * * *", "30 1,2 * * *"]) {
    for (let minutes = 0; minutes < 240; minutes += 13) {
      const now = Date.parse(from) + minutes * 60_000;
      expect(nextRunOf(cronOf(expression, timezone), now), `${expression} at ${minutes}`).toBeGreaterThan(now);
    }
  }
});

test("a cron that never runs is refused", () => {
  expect(() => firstRunOf(cronOf("0 0 30 2 *"), 0)).toThrow("never runs");
});
