import { readFileSync, writeFileSync } from "node:fs";
import { descendantsOf } from "../support/process-tree.ts";
import type { Process } from "./systems/system.ts";

/** /proc counts time in hundredths of a second, whatever the kernel's own tick. */
const TICK_US = 10_000;
const RESET_PEAK = "5";

/** A process may end between the listing and the reading. */
function readProc(pid: number, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}

function sumByName(processes: Process[], read: (pid: number) => number): Record<string, number> {
  const sums: Record<string, number> = {};
  for (const { name, pid, descendants = name } of processes) {
    sums[name] = read(pid);
    sums[descendants] = descendantsOf(pid).reduce((sum, child) => sum + read(child), sums[descendants] ?? 0);
  }
  return sums;
}

/** User and system time so far. */
export const cpuMicroseconds = (processes: Process[]): Record<string, number> =>
  sumByName(processes, (pid) => {
    const [user = 0, system = 0] = readProc(pid, "stat").split(") ").at(-1).split(" ").slice(11, 13).map(Number);
    return (user + system) * TICK_US;
  });

/** `Rss` counts a shared page in every process that maps it; `Pss` divides it among them. */
export const megabytes = (processes: Process[], kind: "Rss" | "Pss"): Record<string, number> =>
  sumByName(processes, (pid) => {
    const kibibytes = new RegExp(`^${kind}: +(\\d+)`, "m").exec(readProc(pid, "smaps_rollup"))?.[1] ?? 0;
    return (Number(kibibytes) * 1024) / 1e6;
  });

/** What it gives tells how far each process's RSS has been above its present one, at most, by the kernel's own record. */
export function watchPeakGrowth(processes: Process[]): () => Record<string, number> {
  const peakOf = (pid: number) => (Number(/^VmHWM:\s+(\d+)/m.exec(readProc(pid, "status"))[1]) * 1024) / 1e6;
  for (const { pid } of processes) writeFileSync(`/proc/${pid}/clear_refs`, RESET_PEAK);
  const before = processes.map(({ pid }) => peakOf(pid));
  return () => Object.fromEntries(processes.map(({ name, pid }, index) => [name, peakOf(pid) - before[index]]));
}

export const totalOf = (byName: Record<string, number>): number =>
  Object.values(byName).reduce((sum, amount) => sum + amount, 0);
