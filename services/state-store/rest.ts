import { setTimeout as sleep } from "node:timers/promises";

/** The share of its time past which the event loop counts as busy with commits and reads. */
const BUSY = 0.1;
const LONGEST_REST_MS = 100;

/** Gives way after work that took `workMs`: for as long again, and up to `mostRests` times while the process is busy. */
export async function restWhileBusy(workMs: number, mostRests: number, signal: AbortSignal): Promise<void> {
  const before = performance.eventLoopUtilization();
  for (let rests = 0; rests < mostRests; rests++) {
    await sleep(Math.min(workMs, LONGEST_REST_MS), undefined, { signal });
    if (performance.eventLoopUtilization(before).utilization < BUSY) return;
  }
}
