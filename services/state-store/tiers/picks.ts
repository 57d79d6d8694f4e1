/** Which hibernated sessions go to the archive next. */

/** How many agents' queues give sessions in one round while Redis is short of memory. */
const QUEUES_UNDER_PRESSURE = 8;

/** One agent's hibernated sessions in one partition. */
export interface IdleQueue {
  partition: number;
  agentPath: string;
  /** When the longest idle of them was let go. */
  since: number;
  archiveAfterMs: number;
}

export interface Pick {
  partition: number;
  agentPath: string;
  /** Those that were let go by this time. */
  before: number;
  reason: "idle" | "memory";
}

export function picksOf(queues: IdleQueue[], now: number, underPressure: boolean): Pick[] {
  const due = queues.filter(({ since, archiveAfterMs }) => since + archiveAfterMs <= now);
  if (due.length > 0 || !underPressure)
    return due.map(({ partition, agentPath, archiveAfterMs }) => ({
      partition,
      agentPath,
      before: now - archiveAfterMs,
      reason: "idle",
    }));
  const oldest = queues.toSorted((a, b) => a.since - b.since);
  // None goes ahead of a longer idle one in a queue that has to wait.
  const before = oldest[QUEUES_UNDER_PRESSURE]?.since ?? now;
  return oldest
    .slice(0, QUEUES_UNDER_PRESSURE)
    .map(({ partition, agentPath }) => ({ partition, agentPath, before, reason: "memory" }));
}
