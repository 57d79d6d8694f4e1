import { readdirSync, readFileSync } from "node:fs";

/** /proc counts time in hundredths of a second, whatever the kernel's own tick. */
const TICK_MS = 10;

/** The fields of a running process's `stat` from the third on: the second is a name that may hold anything. */
function statusIn(processFolder: string): string[] | undefined {
  try {
    const stat = readFileSync(`${processFolder}/stat`, "utf8");
    return stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  } catch {
    return undefined;
  }
}

const statusOf = (pid: number): string[] | undefined => statusIn(`/proc/${pid}`);

/** With that of the children that it has waited for. */
export const cpuMsOf = (processFolder: string): number =>
  (statusIn(processFolder) ?? []).slice(11, 15).reduce((sum, ticks) => sum + Number(ticks) * TICK_MS, 0);

/** When the process started, in clock ticks, which tells it from a later one with its pid. Nothing if it has ended. */
export function startTimeOf(pid: number): string | undefined {
  const fields = statusOf(pid);
  return fields?.[0] === "Z" ? undefined : fields?.[19];
}

/** Signals a process, or with a negative number a process group, if it is still there. */
export function killIfRunning(pid: number, signal: NodeJS.Signals = "SIGKILL"): void {
  try {
    process.kill(pid, signal);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
  }
}

/** A process and all beneath it, parents first. */
function treeOf(top: number): Set<number> {
  const children = new Map<number, number[]>();
  for (const pid of readdirSync("/proc").map(Number).filter(Number.isInteger)) {
    const parent = Number(statusOf(pid)?.[1]);
    if (!children.get(parent)?.push(pid)) children.set(parent, [pid]);
  }
  const tree = new Set([top]);
  for (const pid of tree) for (const child of children.get(pid) ?? []) tree.add(child);
  return tree;
}

const STOP_ROUNDS = 20;

/** Stands in for a freezer. Parents stop first and go on last, so that none sees its child stopped. */
export function stopTree(top: number): void {
  const stopped = new Set<number>();
  for (let round = 0; round < STOP_ROUNDS; round++) {
    const fresh = [...treeOf(top)].filter((pid) => !stopped.has(pid));
    if (fresh.length === 0) return;
    for (const pid of fresh) {
      killIfRunning(pid, "SIGSTOP");
      stopped.add(pid);
    }
  }
  throw new Error("its processes kept starting others");
}

export function continueTree(top: number): void {
  for (const pid of [...treeOf(top)].reverse()) killIfRunning(pid, "SIGCONT");
}
