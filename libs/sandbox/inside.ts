/** What a sandbox is like inside, whatever its driver. */

import { WORKSPACE_ROOT } from "../protocol/workspace.ts";
import type { SandboxSpec } from "./driver.ts";

const MiB = 1024 * 1024;
const SHARED_MEMORY_BYTES = 64 * MiB;

export const OWN_FOLDER = "/dormouse";
export const SCRIPT = `${OWN_FOLDER}/main.cjs`;
export const HOSTNAME = "sandbox";
/** The user and group that own nothing, and that nearly every image names. */
export const NOBODY = 65534;
/** Where pip and npm install programs: in the home folder, which is not stored with the workspace. */
export const USER_PROGRAMS = "/tmp/.local/bin";

const AGENT_ENVIRONMENT = { TZ: "UTC", LANG: "C.UTF-8", HOME: "/tmp" };

export const KINDS = {
  agent: { cwd: "/tmp", openFiles: 1024, environment: AGENT_ENVIRONMENT },
  code: {
    cwd: WORKSPACE_ROOT,
    openFiles: 16384,
    environment: {
      ...AGENT_ENVIRONMENT,
      NPM_CONFIG_PREFIX: "/tmp/.local",
      // The system's packages are read-only, so pip installs beneath the home folder.
      PIP_BREAK_SYSTEM_PACKAGES: "1",
    },
  },
};

/** The folders that can be written, each a tmpfs of this size. */
export function writableFolders({ kind, limits: { diskBytes } }: SandboxSpec): [path: string, bytes: number][] {
  if (kind === "agent") return [["/tmp", diskBytes]];
  return [
    ["/tmp", diskBytes],
    [WORKSPACE_ROOT, diskBytes],
    ["/dev/shm", Math.min(SHARED_MEMORY_BYTES, diskBytes)],
  ];
}

/** Leaves room for Node itself and for Buffers, and makes V8 collect garbage before the memory limit is near. */
function heapFlags(memoryBytes: number): string[] {
  const memory = memoryBytes / MiB;
  const semiSpace = Math.min(16, Math.ceil(memory / 32));
  return [
    `--max-old-space-size=${Math.ceil(memory * 0.65)}`,
    `--max-semi-space-size=${semiSpace}`,
    // From V8's own, far smaller start, a busy sandbox spends a third of its time collecting.
    `--min-semi-space-size=${semiSpace}`,
    `--initial-old-space-size=${Math.min(128, Math.ceil(memory / 8))}`,
  ];
}

/** A code sandbox's memory is for its commands, so its script keeps V8's small heap. */
export const nodeArguments = ({ kind, limits, usableBytes }: SandboxSpec): string[] =>
  kind === "agent" ? [...heapFlags(usableBytes ?? limits.memoryBytes), SCRIPT] : [SCRIPT];
