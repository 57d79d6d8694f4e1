/** What a node reports of its machine and its sandboxes. Any tenant may read it, so it names no agent. */

import type { Shortage } from "./fleet.ts";
import type { DriverName } from "./manifest.ts";

export interface Usage {
  /** Without page cache that can be dropped. */
  memory_bytes: number;
  memory_limit_bytes: number;
  /** In cores, since the last sample. */
  cpus_used: number;
  cpus: number;
}

export interface GpuUsage {
  index: number;
  name: string;
  /** From 0 to 1. Each figure is left out where the card does not give it. */
  busy?: number;
  memory_bytes?: number;
  memory_limit_bytes?: number;
}

export interface SandboxUsage extends Usage {
  id: string;
  kind: "agent" | "code";
  driver: DriverName;
  gpu_memory_bytes?: number;
}

export interface NodeResources extends Usage {
  /** What the memory's figures are of: a cgroup with a limit, the node's own processes, or the whole machine. */
  scope: "container" | "node" | "host";
  /** Why it takes no more sessions, if it does not. */
  full?: Shortage;
  gpus: GpuUsage[];
  sandboxes: SandboxUsage[];
}
