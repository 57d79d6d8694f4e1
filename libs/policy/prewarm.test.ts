import { expect, test } from "vitest";
import { prewarmAt } from "./prewarm.ts";

const at = (time) => Date.parse(`2030-06-03T${time}Z`);
const MINUTE = 60_000;

test.each([
  ["before it", "0 8 * * *", 10 * MINUTE, "05:59:59", undefined, "06:00:00"],
  ["as it begins", "0 8 * * *", 10 * MINUTE, "06:00:00", "06:00:00", "06:10:00"],
  ["late in it", "0 8 * * *", 10 * MINUTE, "06:09:59", "06:00:00", "06:10:00"],
  ["as it ends", "0 8,9 * * *", 10 * MINUTE, "06:10:00", undefined, "07:00:00"],
  ["among runs that overlap", "*/5 * * * *", 600 * MINUTE, "12:07:00", "12:05:00", "12:10:00"],
  ["among a day of runs", "* * * * * *", 1440 * MINUTE, "12:00:07.300", "12:00:07", "12:00:08"],
])("a plan in Berlin's time, %s", (_, expression, forMs, now, runAt, changesAt) => {
  const plan = { name: "p", expression, timezone: "Europe/Berlin", forMs, sessions: [], codeSandboxes: 0 };
  expect(prewarmAt(plan, at(now))).toEqual({ runAt: runAt && at(runAt), changesAt: at(changesAt) });
});
