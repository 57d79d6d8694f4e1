import { decode, encode } from "../protocol/codec.ts";
import { messageOf } from "../protocol/errors.ts";
import type { SandboxJob } from "../protocol/jobs.ts";
import type { Launch } from "../protocol/workspace.ts";
import type { ProcessLogs } from "../sdk/workspace.ts";
import { CommandRun } from "./command.ts";
import { filesDoneBy } from "./memory-files.ts";
import type { MemorySession } from "./memory-session.ts";

interface Process {
  run: CommandRun;
  exitCode?: number;
  /** What its handler threw. */
  failure?: string;
}

/** A session's background processes. Each runs until its handler returns, it is stopped, or the session hibernates. */
export class MemoryProcesses {
  readonly #session: MemorySession;
  readonly #processes = new Map<string, Process>();

  constructor(session: MemorySession) {
    this.#session = session;
  }

  do(job: Exclude<SandboxJob, { kind: "exec" }>): ProcessLogs | undefined {
    const { name } = job;
    if (job.kind === "inspect") return this.#logsOf(name);
    this.#processes.get(name)?.run.control.abort();
    this.#processes.delete(name);
    this.#reportBusy();
    if (job.kind === "spawn") this.#start(name, job);
    const data = job.kind === "spawn" && job.restart ? encode(job) : undefined;
    if (data || this.#session.fold.workspace.restarts.has(name))
      this.#session.handle({ type: "files", what: "record", record: { type: "restartable", name, data } });
    return undefined;
  }

  restart(): void {
    const { fold, outside } = this.#session;
    if (!outside.handlers || !fold.hasRestarts) return;
    for (const [name, launch] of fold.workspace.restarts)
      if (!this.#processes.has(name)) this.#start(name, decode(launch));
  }

  stopAll(): void {
    for (const { run } of this.#processes.values()) run.control.abort();
    this.#processes.clear();
  }

  #start(name: string, launch: Launch): void {
    const { time, files, outside } = this.#session;
    const run = new CommandRun(this.#session, { ...launch, name });
    const process: Process = { run };
    const whileRunning = <Result>(work: () => Promise<Result>): Promise<Result> =>
      new Promise((resolve, reject) =>
        time.at(time.now, () => run.control.signal.aborted || work().then(resolve, reject)),
      );
    const live = filesDoneBy((job, bulk) =>
      whileRunning(async () => {
        const done = await files.do(job, bulk);
        files.file(done.changes, 0);
        return done;
      }),
    );
    const end = (ending: Omit<Process, "run">): Promise<void> =>
      whileRunning(async () => {
        Object.assign(process, ending);
        run.control.abort();
        this.#reportBusy();
      });
    this.#processes.set(name, process);
    this.#reportBusy();
    void outside.handlers
      ?.watch(undefined, () => run.run(live))
      .then(
        (exitCode) => end({ exitCode }),
        (error) => end({ exitCode: 1, failure: messageOf(error) }),
      );
  }

  #logsOf(name: string): ProcessLogs {
    const process = this.#processes.get(name);
    if (!process) return { status: "gone", stdout: "", stderr: "" };
    const { run, exitCode, failure = "" } = process;
    const status = exitCode === undefined ? "running" : "exited";
    return { status, exitCode, stdout: String(run.printed("stdout")), stderr: run.printed("stderr") + failure };
  }

  #reportBusy(): void {
    const busy = [...this.#processes.values()].some(({ exitCode }) => exitCode === undefined);
    this.#session.handle({ type: "files", what: "busy", busy, unsaved: busy });
  }
}
