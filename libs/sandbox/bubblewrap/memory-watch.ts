import { readdirSync, readFileSync, statfsSync, statSync } from "node:fs";
import { SCRIPT } from "../inside.ts";
import { cpuMsOf, startTimeOf } from "./processes.ts";

/** About how fast a process can fill fresh memory. The next look comes before that could pass the limit. */
const FILL_BYTES_PER_MS = 2 * 1024 * 1024;
const MIN_INTERVAL_MS = 20;
const MAX_INTERVAL_MS = 250;
/** The kernel's memory for one file in a tmpfs, which the size of the tmpfs does not count. */
const INODE_BYTES = 1024;

const isGone = (error: unknown): boolean => ["ENOENT", "ESRCH"].includes((error as NodeJS.ErrnoException).code ?? "");

/** Leaves out mapped files such as Node's own code, which all sandboxes share. */
function residentBytes(processFolder: string): number {
  try {
    const sizes = readFileSync(`${processFolder}/status`, "utf8").matchAll(/^(?:RssAnon|RssShmem|VmSwap):\s+(\d+)/gm);
    return [...sizes].reduce((sum, [, kibibytes]) => sum + Number(kibibytes) * 1024, 0);
  } catch (error) {
    if (isGone(error)) return 0;
    throw error;
  }
}

function storedBytes(tmpfs: string): number {
  const { blocks, bfree, bsize, files, ffree } = statfsSync(tmpfs);
  return (blocks - bfree) * bsize + (files - ffree) * INODE_BYTES;
}

/** Adds up over a sandbox's processes and folders. Synchronous, since these files are not on a disk. */
function sumOver(initPid: number, folders: string[], ofProcess: (processFolder: string) => number): number {
  const root = `/proc/${initPid}/root`;
  try {
    // Until the script is there, bubblewrap is still setting up and this root is the host's.
    statSync(root + SCRIPT);
    const pids = readdirSync(`${root}/proc`).filter((name) => /^\d+$/.test(name));
    return [
      ...folders.map((folder) => storedBytes(root + folder)),
      ...pids.map((pid) => ofProcess(`${root}/proc/${pid}`)),
    ].reduce((sum, bytes) => sum + bytes, 0);
  } catch (error) {
    if (isGone(error)) return 0;
    throw error;
  }
}

/** Counts what a cgroup would. */
export const usedBytes = (initPid: number, folders: string[]): number => sumOver(initPid, folders, residentBytes);

export const usedCpuMs = (initPid: number): number => sumOver(initPid, [], cpuMsOf);

interface Watch {
  /** The host's pid for the sandbox's first process. */
  initPid: number;
  /** Those that can be written. */
  folders: string[];
  limitBytes: number;
  onOver(): void;
  onError(error: unknown): void;
}

/** Stands in for a memory cgroup. Calls back at most once, and returns the function that stops it. */
export function watchMemory({ initPid, folders, limitBytes, onOver, onError }: Watch): () => void {
  let timer = setTimeout(look, MIN_INTERVAL_MS);
  function look(): void {
    try {
      const room = limitBytes - usedBytes(initPid, folders);
      if (room < 0) onOver();
      else timer = setTimeout(look, Math.min(MAX_INTERVAL_MS, Math.max(MIN_INTERVAL_MS, room / FILL_BYTES_PER_MS)));
    } catch (error) {
      if (startTimeOf(initPid) !== undefined) onError(error);
    }
  }
  return () => clearTimeout(timer);
}
