import type { TaskBody } from "../protocol/api.ts";
import { DormouseError } from "../protocol/errors.ts";
import type { JournalRecord } from "../protocol/records.ts";
import type { TaskKey } from "../protocol/task-key.ts";
import type { InputOf, OutputOf } from "../sdk/agent.ts";
import { type CutOutcome, type CutRun, describe, faultOf, outcomeOf } from "./comparison.ts";
import { GuestProcess } from "./guest-process.ts";
import type { TimedRecord } from "./memory-journal.ts";
import { MemorySession, type Sent } from "./memory-session.ts";
import { isOfJob, Recording } from "./recording.ts";
import { TestSession } from "./test-session.ts";
import { VirtualTime } from "./virtual-time.ts";

export interface ReplayOptions {
  /** Runs during the first run, to send the signals and tasks that the turn waits for, or to cancel it. */
  during?(task: TaskBody): unknown;
}

export interface Cut {
  /** Of the last record that was kept. */
  position: number;
  record: string;
  outcome: CutOutcome;
}

export interface ReplayReport<Output = unknown> {
  /** As the first run ended. */
  task: TaskBody<Output>;
  cuts: Cut[];
}

/** A turn did not survive the loss of its node. */
export class ReplayError extends Error {
  override name = "ReplayError";
}

async function runFrom(cut: number, first: MemorySession, key: TaskKey, guest: GuestProcess): Promise<CutRun> {
  const again = first.journal.cutAt(cut);
  const time = new VirtualTime((again.entries.at(-1) as TimedRecord).at, [guest]);
  const recording = new Recording(first, key);
  const session = new MemorySession(first.address, { ...first.agent, guest }, time, recording, again);
  recording.resume(session);
  await time.advanceUntil(() => again.lookUp(key)?.type === "ended");
  session.abandon();
  const sentBy = ({ sent }: MemorySession): Sent[] => sent.filter((request) => request.key === key);
  return { key, cut, first: first.journal, again, sentFirst: sentBy(first), sentAgain: sentBy(session) };
}

/** All in one new process, where each run meets what those before it left on `globalThis`. */
async function checkCuts(positions: number[], first: MemorySession, key: TaskKey): Promise<Cut[]> {
  const guest = new GuestProcess(first.agent.code);
  guest.send({ type: "secrets", granted: first.agent.granted });
  const cuts: Cut[] = [];
  try {
    for (const position of positions) {
      const run = await runFrom(position, first, key, guest);
      const last = (first.journal.entries[position - 1] as TimedRecord).record;
      const record = [last.type, describe(last)].filter(Boolean).join(": ");
      const outcome = outcomeOf(run);
      const fault = faultOf(run, outcome);
      const sandbox = cuts.length === 0 ? "a fresh sandbox" : "a sandbox that has run the agent before";
      if (fault) throw new ReplayError(`cut after record ${position} (${record}) and run in ${sandbox}, ${fault}`);
      cuts.push({ position, record, outcome });
    }
    return cuts;
  } finally {
    await guest.close();
  }
}

/**
 * Runs a turn, and then runs it again from each of its records as if its node had been lost there.
 * Only the first run reaches the test's handlers and changes the session. Throws `ReplayError` at the first fault.
 */
export async function checkReplay<Agent>(
  tested: TestSession<Agent>,
  input: InputOf<Agent>,
  { during }: ReplayOptions = {},
): Promise<ReplayReport<OutputOf<Agent>>> {
  const sent = await tested.send(input);
  await during?.(sent);
  const task = await tested.result(sent);
  const { session, key } = TestSession.internalsOf(tested as TestSession, task);
  const start = session.journal.positionOf("started", key);
  if (start === 0) throw new DormouseError("invalid_request", "the task ended without a turn of its own to check");
  if (task.error?.code === "diverged") throw new ReplayError(`on waking from a wait, ${task.error.message}`);
  const end = session.journal.positionOf("ended", key);
  const recordAt = (position: number): JournalRecord | undefined => session.journal.entries[position - 1]?.record;
  const positions = Array.from({ length: end - start }, (_, index) => start + index).filter(
    // A call and its message, or a job's files and its result, are kept or lost together.
    (position) =>
      !(recordAt(position)?.type === "asked" && recordAt(position + 1)?.type === "posted") &&
      !isOfJob(recordAt(position)),
  );
  const cuts = await checkCuts(positions, session, key);
  // A value on `globalThis` can stand in for work that a replay skips, such as a step, but not in a fresh sandbox.
  for (const position of new Set([end - 1, positions[positions.length >> 1] as number]))
    await checkCuts([position], session, key);
  return { task, cuts };
}
