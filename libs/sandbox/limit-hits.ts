import type { LimitHits } from "./driver.ts";

/** A count that can no longer be read comes as 0, and must not fall. */
export const highestHits = (a: LimitHits, b: LimitHits): LimitHits => ({
  memory: Math.max(a.memory, b.memory),
  processes: Math.max(a.processes, b.processes),
});
