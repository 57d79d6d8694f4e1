import { readFileSync } from "node:fs";
import { join } from "node:path";

/** Synchronous, since these files are not on a disk. Empty if there is none. */
export function readKernelFile(...path: string[]): string {
  try {
    return readFileSync(join(...path), "utf8");
  } catch {
    return "";
  }
}

/** The figures of a file with a name and a number on each line. */
export const figuresIn = (text: string): Record<string, number> =>
  Object.fromEntries([...text.matchAll(/^(\w+) (\d+)$/gm)].map(([, name, figure]) => [name, Number(figure)]));

/** Given a cgroup's `memory.stat`, of either version. The kernel drops page cache before it kills; a tmpfs is not among it. */
export function withoutPageCache(usedBytes: number, stat: Record<string, number | undefined>): number {
  const pages = (list: string): number => stat[`total_${list}`] ?? stat[list] ?? 0;
  return Math.max(0, usedBytes - pages("inactive_file") - pages("active_file"));
}

/** Of a cgroup and all beneath it. */
export function cgroupMemoryBytes({ path, version }: { path: string; version: 1 | 2 }): number {
  const used = Number(readKernelFile(path, version === 1 ? "memory.usage_in_bytes" : "memory.current"));
  return withoutPageCache(used, figuresIn(readKernelFile(path, "memory.stat")));
}
