import type { SandboxLimits } from "../driver.ts";
import { type Binds, INSIDE } from "./runtime.ts";

/** The descriptors that bubblewrap is given. It closes all but the channel before the guest runs. */
export const FD = { channel: 3, script: 4, info: 5, seccomp: 6, gate: 7 } as const;

const MiB = 1024 * 1024;
const OPEN_FILES = 1024;
const DEVICES = ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"];
const ENVIRONMENT = { TZ: "UTC", LANG: "C.UTF-8", HOME: "/tmp" };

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

export function bubblewrapArguments(binds: Binds, limits: SandboxLimits, cgroupCountsProcesses: boolean): string[] {
  return [
    // No --new-session: it is spawned into a session without a terminal, and must stay in that process group.
    ["--unshare-all", "--unshare-user", "--disable-userns", "--die-with-parent"],
    ["--cap-drop", "ALL"],
    ["--hostname", "sandbox"],
    ["--info-fd", FD.info, "--block-fd", FD.gate, "--seccomp", FD.seccomp],
    ...Object.entries(ENVIRONMENT).map((variable) => ["--setenv", ...variable]),
    ...[...binds].map(([inside, path]) => ["--ro-bind", path, inside]),
    ...DEVICES.map((device) => ["--dev-bind", device, device]),
    ["--file", FD.script, INSIDE.script],
    // Read-only, or the guest could rewrite the sandbox's first process through /proc/1/mem.
    ["--proc", "/proc", "--remount-ro", "/proc"],
    ["--size", limits.diskBytes, "--tmpfs", "/tmp", "--chdir", "/tmp"],
    ["--remount-ro", "/"],
    // Set outside the user namespace, the process limit would count all of the user's processes on the host.
    ["--", INSIDE.prlimit, "--core=0", `--nofile=${OPEN_FILES}`],
    cgroupCountsProcesses ? [] : [`--nproc=${limits.processes}`],
    ["--", INSIDE.node, ...heapFlags(limits.memoryBytes), INSIDE.script],
  ]
    .flat()
    .map(String);
}
