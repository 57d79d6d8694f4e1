import { type ChildProcess, spawn } from "node:child_process";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { DormouseError } from "../protocol/errors.ts";

const KEPT_LINES = 20;
const STOP_GRACE_MS = 10_000;
/** How long to wait for the last output, which a descendant that left the process group can hold open. */
const DRAIN_MS = 1000;

/**
 * The shell becomes the program, leaving behind a watcher on a pipe that only we hold. When the pipe closes, however
 * we died, the watcher kills its own process group. It names no pid, so it cannot hit one that was reused.
 */
const TETHER = `(trap '' HUP INT TERM; read _ <&3; kill -s KILL 0) >/dev/null 2>&1 & exec "$@" 3<&-`;

interface ChildOptions {
  name: string;
  command: string;
  args?: string[];
  /** Added to our own environment; `undefined` removes a variable. */
  env?: NodeJS.ProcessEnv;
  /** Gets each line of stdout and stderr. */
  onLine?: (line: string) => void;
}

interface ChildExit {
  code: number | null;
  signal: NodeJS.Signals | null;
}

/** A long-running program that never outlives us. It has its own process group, so Ctrl-C reaches only us. */
export class Child {
  readonly name: string;
  /** Resolves when the latest run has ended. Never rejects. */
  exited: Promise<ChildExit> = Promise.resolve({ code: null, signal: null });
  readonly #options: ChildOptions;
  #process: ChildProcess | undefined;
  #lines: string[] = [];

  constructor(options: ChildOptions) {
    this.name = options.name;
    this.#options = options;
  }

  /** The program's own pid, until `exited` resolves. */
  get pid(): number | undefined {
    return this.#process?.pid;
  }

  /** The last lines of the latest run. */
  get output(): string {
    return this.#lines.join("\n");
  }

  start(): void {
    if (this.#process) throw new DormouseError("internal", `${this.name} is already running`);
    const { command, args = [], env } = this.#options;
    const child = spawn("/bin/sh", ["-c", TETHER, this.name, command, ...args], {
      env: { ...process.env, ...env },
      stdio: ["ignore", "pipe", "pipe", "pipe"],
      detached: true,
    });
    this.#process = child;
    this.#lines = [];
    this.exited = new Promise((resolve) => {
      child.on("error", (error) => this.#record(error.message));
      child.once("exit", () => {
        child.stdio[3]?.destroy();
        const drain = setTimeout(() => {
          for (const stream of child.stdio) stream?.destroy();
        }, DRAIN_MS);
        child.once("close", () => clearTimeout(drain));
      });
      child.once("close", (code, signal) => {
        this.#process = undefined;
        resolve({ code, signal });
      });
    });
    if (child.pid === undefined) return;
    for (const input of [child.stdout, child.stderr] as Readable[])
      createInterface({ input }).on("line", (line) => this.#record(line));
  }

  kill(signal: NodeJS.Signals): void {
    this.#process?.kill(signal);
  }

  /** Asks it to stop, kills it after `graceMs`, and resolves once it is gone. */
  async stop(graceMs = STOP_GRACE_MS): Promise<void> {
    this.kill("SIGTERM");
    // A frozen process handles no signal.
    this.kill("SIGCONT");
    const deadline = setTimeout(() => this.kill("SIGKILL"), graceMs);
    await this.exited;
    clearTimeout(deadline);
  }

  #record(line: string): void {
    if (this.#lines.push(line) > KEPT_LINES) this.#lines.shift();
    this.#options.onLine?.(line);
  }
}
