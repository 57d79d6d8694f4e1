import { readdirSync, readFileSync } from "node:fs";

export function liveProcesses() {
  return readdirSync("/proc").flatMap((pid) => {
    try {
      const [state, parent] = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1).split(" ");
      return state === "Z" || !Number(pid) ? [] : [{ pid: Number(pid), parent: Number(parent) }];
    } catch {
      return [];
    }
  });
}

export function descendantsOf(pid: number, processes = liveProcesses()): number[] {
  const children = processes.filter(({ parent }) => parent === pid);
  return children.flatMap((child) => [child.pid, ...descendantsOf(child.pid, processes)]);
}
