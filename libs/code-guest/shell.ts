import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, existsSync, statSync, writeFileSync } from "node:fs";
import type { Socket } from "node:net";
import { constants, setPriority } from "node:os";
import { resolve } from "node:path";
import { DormouseError } from "../protocol/errors.ts";
import { type Launch, WORKSPACE_ROOT } from "../protocol/workspace.ts";
import { type Census, JOB_VARIABLE, readProc } from "./census.ts";
import { inputPipe, OutputPipe, reservePipes } from "./pipes.ts";

const SHELL = ["/bin/bash", "/usr/local/bin/bash"].find((path) => existsSync(path)) ?? "/bin/sh";
const OWN_OOM_SCORE = readProc(process.pid, "oom_score_adj");

/** A job that has started. */
export interface Shell {
  job: number;
  /** Resolves when the shell exits, whatever it leaves running. */
  exitCode: Promise<number>;
  stdin: Socket | undefined;
  stdout: OutputPipe;
  stderr: OutputPipe;
}

function setOomScore(score: string): void {
  try {
    writeFileSync("/proc/self/oom_score_adj", score);
  } catch {
    // Where /proc is read-only, the kernel goes by size alone.
  }
}

/** The supervisor must outlive a job that takes all the memory, and must get the CPU to kill one that takes all that. */
function spawnBeneathUs(start: () => ChildProcess): ChildProcess {
  setOomScore("1000");
  try {
    const child = start();
    try {
      if (child.pid) setPriority(child.pid, constants.priority.PRIORITY_BELOW_NORMAL);
    } catch {
      // Its priority is lower than that already.
    }
    return child;
  } finally {
    setOomScore(OWN_OOM_SCORE);
  }
}

function folderFor({ cwd = "" }: Launch): string {
  const folder = resolve(WORKSPACE_ROOT, cwd);
  if (existsSync(folder) && statSync(folder).isDirectory()) return folder;
  throw new DormouseError("invalid_request", `the cwd ${JSON.stringify(folder.slice(0, 300))} is not a folder`);
}

export class Shells {
  readonly census: Census;
  /** What every job starts with. */
  environment: NodeJS.ProcessEnv = {};

  constructor(census: Census) {
    this.census = census;
  }

  start(launch: Launch, hasStdin: boolean): Promise<Shell> {
    return reservePipes(hasStdin ? 3 : 2, () => this.#start(launch, hasStdin));
  }

  async #start(launch: Launch, hasStdin: boolean): Promise<Shell> {
    const cwd = folderFor(launch);
    const job = this.census.nextJob();
    const env = { ...this.environment, ...launch.env, PWD: cwd, [JOB_VARIABLE]: String(job) };
    const [stdout, stderr, input] = [new OutputPipe(), new OutputPipe(), hasStdin ? inputPipe() : undefined];
    const stdio = [input?.childEnd ?? "ignore", stdout.childEnd, stderr.childEnd] as const;
    try {
      const child = spawnBeneathUs(() =>
        spawn(SHELL, ["-c", "--", launch.command], { cwd, env, detached: true, stdio: [...stdio] }),
      );
      if (child.pid === undefined) throw (await once(child, "error"))[0];
      this.census.started(job, child.pid);
      const exitCode = new Promise<number>((exited) =>
        child.once("exit", (code, signal) => exited(code ?? 128 + (constants.signals[signal as NodeJS.Signals] ?? 0))),
      );
      return { job, exitCode, stdin: input?.writer, stdout, stderr };
    } catch (error) {
      input?.writer.destroy();
      throw error;
    } finally {
      for (const end of stdio) if (end !== "ignore") closeSync(end);
    }
  }
}

/** Whether a job could not start because the sandbox is at its process limit. */
export const isOutOfProcesses = (error: unknown): boolean => (error as NodeJS.ErrnoException).code === "EAGAIN";
