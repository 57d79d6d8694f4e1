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

interface Picked {
  partition: number;
  agentPath: string;
  /** Those that were let go by this time. */
  before: number;
  reason: "idle" | "memory";
}

export function picksOf(queues: IdleQueue[], now: number, underPressure: boolean): Picked[] {
  const isDue = ({ since, archiveAfterMs }: IdleQueue): boolean => since + archiveAfterMs <= now;
  const pick = ({ partition, agentPath }: IdleQueue, before: number, reason: Picked["reason"]): Picked => ({
    partition,
    agentPath,
    before,
    reason,
  });
  const early = underPressure ? queues.filter((queue) => !isDue(queue)).sort((a, b) => a.since - b.since) : [];
  // None goes ahead of a longer idle one in a queue that has to wait.
  const before = early[QUEUES_UNDER_PRESSURE]?.since ?? now;
  return [
    ...queues.filter(isDue).map((queue) => pick(queue, now - queue.archiveAfterMs, "idle")),
    ...early.slice(0, QUEUES_UNDER_PRESSURE).map((queue) => pick(queue, before, "memory")),
  ];
}
