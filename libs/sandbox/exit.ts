import { constants } from "node:os";
import type { SandboxExit } from "./driver.ts";

const STDERR_BYTES = 8192;
/** A dying guest closes its channel before its exit is known. Only one that lives on without it is killed. */
export const CHANNEL_GRACE_MS = 1000;
/** A sandbox's first process exits with this plus the signal that ended its guest. */
const SIGNAL_BASE = 128;
const HEAP_EXHAUSTED =
  /JavaScript heap out of memory|Fatal (JavaScript|process) out of memory|ERR_WORKER_OUT_OF_MEMORY/;

export const OUT_OF_MEMORY = { cause: "memory", detail: "killed at its memory limit" } as const;

interface Ending {
  code: number | null;
  signal: string | null;
  stderr: string;
  sawOomKill: boolean;
}

/** As much of a sandbox's stderr as is kept. */
export const stderrTail = (stderr: Buffer): Buffer => stderr.subarray(-STDERR_BYTES);

/** Why a sandbox ended that we did not end. */
export function explainExit({ code, signal, stderr, sawOomKill }: Ending): Omit<SandboxExit, "stderr"> {
  const killedBy = signal ?? Object.entries(constants.signals).find(([, number]) => SIGNAL_BASE + number === code)?.[0];
  if (sawOomKill && killedBy === "SIGKILL") return OUT_OF_MEMORY;
  if (code && HEAP_EXHAUSTED.test(stderr)) return { cause: "memory", detail: "its JavaScript heap was full" };
  return { cause: "crash", detail: killedBy ? `killed by ${killedBy}` : `exited with code ${code}` };
}
