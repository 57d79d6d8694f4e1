import { expect, test } from "vitest";
import { bytes, recovered, running } from "../../tests/support/scripted-session.ts";

const MINUTE = 60_000;

/** An idle session with a schedule that runs each minute. */
function scheduled(overlap, limits = {}) {
  const cron = { expression: "* * * * *", timezone: "UTC", overlap };
  const session = running({ limits });
  session.say({ type: "scheduled", scope: "", name: "tick", at: MINUTE, cron, data: bytes("tick") });
  session.say({ type: "end" }).commit();
  return session;
}

const tick = (session, minutes) => session.handle({ type: "time", now: minutes * MINUTE, isDeclared: () => true });
const runsOf = (session) => session.recorded("accepted").filter(({ schedule }) => schedule);

test.each([
  ["skip", 1, 0],
  ["queue", 2, 0],
  ["interrupt", 2, 1],
])("a run that overlaps the last under %s leaves %i runs and %i interruptions", (overlap, runs, interruptions) => {
  const session = tick(scheduled(overlap), 1).sandboxReady();
  expect(tick(session, 2).commit().at(-1).wakeAt).toBe(3 * MINUTE);
  expect(runsOf(session)).toHaveLength(runs);
  expect(session.recorded("interrupted")).toHaveLength(interruptions);
});

test("the runs that an outage missed become one", () => {
  const session = tick(recovered(scheduled("queue")), 100.5);
  expect(tick(session, 100.6).commit().at(-1).wakeAt).toBe(101 * MINUTE);
  expect(runsOf(session)).toHaveLength(1);
});

test("a run that is on record is not made again by the next node", () => {
  const session = tick(scheduled("queue"), 1);
  session.commit();
  const next = tick(recovered(session), 1.1);
  next.commit();
  expect(runsOf(next)).toHaveLength(1);
});

test("a cron does not fill the inbox past its limit", () => {
  const session = scheduled("queue", { inboxTasks: 2 });
  for (const minutes of [1, 2, 3]) tick(session, minutes).commit();
  expect(runsOf(session)).toHaveLength(2);
});
