import { constants, readdirSync, type Stats, statSync } from "node:fs";
import { type Process, readProc } from "./census.ts";

const WRITING = constants.O_WRONLY | constants.O_RDWR;

export const inodeOf = ({ dev, ino }: Stats): string => `${dev} ${ino}`;

/** The process may end, or close the descriptor, at any moment. */
function ifStillThere<Result>(look: () => Result): Result | undefined {
  try {
    return look();
  } catch {
    return undefined;
  }
}

/** The inodes that these processes have open for writing. */
export function openForWriting(processes: Process[]): Set<string> {
  const inodes = new Set<string>();
  for (const { pid } of processes) {
    for (const fd of ifStillThere(() => readdirSync(`/proc/${pid}/fd`)) ?? []) {
      const stats = ifStillThere(() => statSync(`/proc/${pid}/fd/${fd}`));
      if (!stats?.isFile()) continue;
      const flags = /^flags:\s*(\d+)/m.exec(readProc(pid, `fdinfo/${fd}`))?.[1] ?? "0";
      if (Number.parseInt(flags, 8) & WRITING) inodes.add(inodeOf(stats));
    }
  }
  return inodes;
}
