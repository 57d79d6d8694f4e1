import { nextRunOf } from "../protocol/cron.ts";
import type { Prewarm } from "../protocol/manifest.ts";

/** No cron runs more often. */
const SECOND_MS = 1000;

export interface PrewarmState {
  /** The time of the latest run, if that is still in force. */
  runAt: number | undefined;
  /** When to ask again. */
  changesAt: number;
}

/** Where a plan stands. It follows from the clock alone, so all services agree, whenever they started. */
export function prewarmAt({ expression, timezone, forMs }: Prewarm, now: number): PrewarmState {
  const after = (time: number): number =>
    nextRunOf({ expression, timezone, overlap: "skip" }, time) ?? Number.POSITIVE_INFINITY;
  const next = after(now);
  let runAt = after(now - forMs);
  if (runAt > now) return { runAt: undefined, changesAt: next };
  // By halving, since a long `for` can span very many runs. None lies between `bound` and now.
  for (let bound = now; after(runAt) <= now && bound - runAt >= SECOND_MS; ) {
    const middle = Math.floor((runAt + bound) / 2);
    const later = after(middle);
    if (later <= now) runAt = later;
    else bound = middle;
  }
  return { runAt, changesAt: Math.min(next, runAt + forMs) };
}
