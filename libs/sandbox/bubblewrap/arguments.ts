import type { SandboxSpec } from "../driver.ts";
import { HOSTNAME, KINDS, NOBODY, nodeArguments, SCRIPT, writableFolders } from "../inside.ts";
import { CODE_PATH, type Root } from "./root.ts";

/** The descriptors that bubblewrap is given. It closes all but the channel before the guest runs. */
export const FD = { channel: 3, script: 4, info: 5, seccomp: 6, gate: 7, firstFile: 8 } as const;

const AGENT_DEVICES = ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"];

/** Files that are made for each sandbox. bubblewrap reads each from a descriptor of its own. */
export const MADE_FILES: Record<SandboxSpec["kind"], [path: string, content: string][]> = {
  agent: [],
  code: [
    ["/etc/passwd", `nobody:x:${NOBODY}:${NOBODY}:nobody:${KINDS.code.environment.HOME}:/bin/sh\n`],
    ["/etc/group", `nogroup:x:${NOBODY}:\n`],
    ["/etc/hosts", `127.0.0.1 localhost ${HOSTNAME}\n`],
  ],
};

/** /proc and /dev. The guest must not rewrite the memory of the sandbox's first process, which ties it to its node. */
const OF_KIND = {
  agent: [
    ["--proc", "/proc", "--remount-ro", "/proc"],
    ...AGENT_DEVICES.map((device) => ["--dev-bind", device, device]),
  ],
  code: [
    // Writable, so that commands can be marked as the first to kill when memory runs out.
    ["--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys"],
    ...["/proc/1/mem", "/proc/1/task/1/mem"].map((memory) => ["--ro-bind", "/dev/null", memory]),
    ["--dev", "/dev", "--remount-ro", "/dev"],
    ["--uid", NOBODY, "--gid", NOBODY, "--setenv", "PATH", CODE_PATH],
  ],
};

interface Situation {
  root: Root;
  cgroupCountsProcesses: boolean;
  /** Our own hard limit, which a sandbox's cannot pass. */
  maxOpenFiles: number;
}

export function bubblewrapArguments(spec: SandboxSpec, situation: Situation): string[] {
  const { root, cgroupCountsProcesses, maxOpenFiles } = situation;
  const { cwd, environment, openFiles } = KINDS[spec.kind];
  return [
    // No --new-session: it is spawned into a session without a terminal, and must stay in that process group.
    ["--unshare-all", "--unshare-user", "--disable-userns", "--die-with-parent"],
    ["--cap-drop", "ALL"],
    ["--hostname", HOSTNAME],
    ["--info-fd", FD.info, "--block-fd", FD.gate, "--seccomp", FD.seccomp],
    ...Object.entries(environment).map((variable) => ["--setenv", ...variable]),
    root.layout,
    ...OF_KIND[spec.kind],
    ...MADE_FILES[spec.kind].map(([path], index) => ["--file", FD.firstFile + index, path]),
    ["--file", FD.script, SCRIPT],
    ...(spec.mounts ?? []).map(({ source, target }) => ["--ro-bind", source, target]),
    ...writableFolders(spec).map(([path, bytes]) => ["--size", bytes, "--tmpfs", path]),
    ["--chdir", cwd, "--remount-ro", "/"],
    // Set outside the user namespace, the process limit would count all of the user's processes on the host.
    ["--", root.prlimit, "--core=0", `--nofile=${Math.min(openFiles, maxOpenFiles)}`],
    cgroupCountsProcesses ? [] : [`--nproc=${spec.limits.processes}`],
    ["--", root.node, ...nodeArguments(spec)],
  ]
    .flat()
    .map(String);
}
