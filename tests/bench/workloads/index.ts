import { millionArchived, wakeFromS3 } from "./archived.ts";
import { backup, largeBackup } from "./backup.ts";
import { checkpoint } from "./checkpoint.ts";
import { coldWake } from "./cold-wake.ts";
import { firstCommand, laterCommand, wakeWithFiles } from "./commands.ts";
import { files } from "./files.ts";
import { firstToken } from "./first-token.ts";
import { idleMemory } from "./idle-memory.ts";
import { interfaceLatency } from "./interface-latency.ts";
import { appendToLongHistory, wake } from "./large-state.ts";
import { recordedConversations } from "./recorded.ts";
import { recovery } from "./recovery.ts";
import { routing } from "./routing.ts";
import { largeOnFullNode, smallNode } from "./small-node.ts";
import { manySessions, manySessionsConsumed, oneSession, tenSteps } from "./steady-load.ts";
import { timers, waitingSessions } from "./waiting.ts";
import type { Workload } from "./workload.ts";

export const WORKLOADS: Record<string, Workload> = {
  w1: oneSession,
  w2: manySessions,
  "w2-consumed": manySessionsConsumed,
  w3: tenSteps,
  w4: wake,
  w5: appendToLongHistory,
  w6: idleMemory,
  w7: recovery,
  w8: recordedConversations,
  "first-token": firstToken,
  waiting: waitingSessions,
  timers,
  interfaces: interfaceLatency,
  s1: firstCommand,
  s2: laterCommand,
  s3: wakeWithFiles,
  s4: checkpoint,
  files,
  routing,
  backup,
  "large-backup": largeBackup,
  "cold-wake": coldWake,
  "small-node": smallNode,
  "full-node": largeOnFullNode,
  "s3-wake": wakeFromS3,
  million: millionArchived,
};
