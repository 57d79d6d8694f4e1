import { statfsSync } from "node:fs";
import { finished } from "node:stream/promises";
import type { Calls, Ending } from "../protocol/code-guest.ts";
import type { Lane, Lanes } from "../protocol/lanes.ts";
import { WORKSPACE_ROOT } from "../protocol/workspace.ts";
import { type Census, mayBeOf, type Process } from "./census.ts";
import { killTree } from "./kill.ts";
import type { OutputPipe } from "./pipes.ts";
import { isOutOfProcesses, type Shell, type Shells } from "./shell.ts";

/** As a shell gives for a program that it cannot run. */
const CANNOT_RUN = 126;
/** A disk with less than this free is full. */
const SPARE_BYTES = 16 * 1024;
/** About as many as the supervisor, the driver and the job's own shell have. */
const SPARE_THREADS = 16;

interface Running {
  shell: Promise<Shell>;
  /** Known once the shell has started. */
  job?: number;
  killed?: Promise<void>;
}

const threadsOf = (processes: Process[]): number => processes.reduce((sum, { threads }) => sum + threads, 0);

function isFull(folder: string): boolean {
  const { bavail, bsize, blocks } = statfsSync(folder);
  return blocks > 0 && bavail * bsize < SPARE_BYTES;
}

/** Sends a pipe's bytes down a lane. What it gives sends the rest, after which the pipe's bytes are dropped. */
function forward(pipe: OutputPipe, lane: Lane): () => Promise<void> {
  const { reader } = pipe;
  const send = (data: Buffer): void => {
    if (!lane.destroyed && !lane.write(data)) reader.pause();
  };
  reader.on("data", send);
  lane.on("drain", () => reader.resume());
  return async () => {
    lane.overdraw();
    pipe.flush();
    reader.off("data", send).resume();
    await finished(lane.end(), { readable: false }).catch(() => {});
  };
}

export class Commands {
  maxProcesses = Number.POSITIVE_INFINITY;
  readonly #shells: Shells;
  readonly #census: Census;
  readonly #lanes: Lanes;
  readonly #running = new Map<number, Running>();
  /** The jobs of commands that have ended and left processes behind. */
  #ended: number[] = [];

  constructor(shells: Shells, lanes: Lanes) {
    this.#shells = shells;
    this.#census = shells.census;
    this.#lanes = lanes;
  }

  async run(request: Calls["run"][0]): Promise<Ending> {
    const [stdout, stderr] = [this.#lanes.open(request.stdout), this.#lanes.open(request.stderr)];
    const stdin = request.stdin === undefined ? undefined : this.#lanes.open(request.stdin);
    const running: Running = { shell: this.#shells.start(request.launch, stdin !== undefined) };
    this.#running.set(request.stdout, running);
    try {
      const shell = await running.shell;
      running.job = shell.job;
      if (shell.stdin) stdin?.pipe(shell.stdin);
      const rests = [forward(shell.stdout, stdout), forward(shell.stderr, stderr)];
      const exitCode = await shell.exitCode;
      await running.killed;
      this.#running.delete(request.stdout);
      shell.stdin?.destroy();
      const left = this.#settle(shell.job);
      await Promise.all(rests.map((sendRest) => sendRest()));
      if (running.killed) return { exitCode, cause: "killed" };
      if (exitCode === 0) return { exitCode };
      const job = this.#ended.includes(shell.job) ? shell.job : undefined;
      return { exitCode, cause: this.#limitSeen(left), job };
    } catch (error) {
      if (isOutOfProcesses(error)) return { exitCode: CANNOT_RUN, cause: "processes" };
      throw error;
    } finally {
      this.#running.delete(request.stdout);
      for (const lane of [stdout, stderr, stdin]) lane?.destroy();
    }
  }

  async kill(command: number): Promise<void> {
    const running = this.#running.get(command);
    if (!running) return;
    running.killed ??= running.shell.then(({ job }) => killTree(this.#census, job));
    await running.killed;
  }

  async clearUp(failed: number | undefined): Promise<void> {
    if (failed !== undefined) await killTree(this.#census, failed);
    // A fork bomb's own shell exits at once, and with success.
    const processes = this.#census.count();
    const hog = this.#ended.find(
      (job) => threadsOf(processes.filter((found) => mayBeOf(job, found))) > this.maxProcesses / 2,
    );
    if (hog !== undefined) await killTree(this.#census, hog);
  }

  /** The processes that may be those of a running command, and all the others. */
  divide(): { ofCommands: Process[]; others: Process[] } {
    const jobs = Array.from(this.#running.values(), ({ job }) => job ?? Number.POSITIVE_INFINITY);
    const isOfCommand = (found: Process): boolean => jobs.some((job) => mayBeOf(job, found));
    const processes = this.#census.count();
    return { ofCommands: processes.filter(isOfCommand), others: processes.filter((found) => !isOfCommand(found)) };
  }

  /** A command that ends alone takes the strays of its time, so that stopping an older job spares its daemons. */
  #settle(job: number): Process[] {
    const processes = this.#census.count();
    this.#ended = [...this.#ended, job].filter((ended) => processes.some((found) => mayBeOf(ended, found)));
    if (this.#running.size > 0) return processes;
    for (const found of processes) if (mayBeOf(job, found)) Object.assign(found.origin, { job, isStray: false });
    return processes;
  }

  #limitSeen(left: Process[]): Ending["cause"] {
    if (isFull(WORKSPACE_ROOT) || isFull("/tmp")) return "disk";
    const threads = threadsOf(left);
    return threads > 0 && threads >= this.maxProcesses - SPARE_THREADS ? "processes" : undefined;
  }
}
