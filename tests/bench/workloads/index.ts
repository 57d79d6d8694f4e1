import { idleMemory } from "./idle-memory.ts";
import { appendToLongHistory, wake } from "./large-state.ts";
import { recovery } from "./recovery.ts";
import { manySessions, oneSession, tenSteps } from "./steady-load.ts";
import type { Workload } from "./workload.ts";

export const WORKLOADS: Record<string, Workload> = {
  w1: oneSession,
  w2: manySessions,
  w3: tenSteps,
  w4: wake,
  w5: appendToLongHistory,
  w6: idleMemory,
  w7: recovery,
};
