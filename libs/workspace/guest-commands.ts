import { PIPE_BYTES } from "../protocol/code-guest.ts";
import { DormouseError } from "../protocol/errors.ts";
import type { Lane } from "../protocol/lanes.ts";
import type { Launch } from "../protocol/workspace.ts";
import type { LimitHits, Sandbox } from "../sandbox/driver.ts";
import { checkedLaunch } from "./launch-checks.ts";
import { ANSWER_TIME_MS, type SupervisorLink } from "./supervisor-link.ts";

const MAX_COMMANDS = 64;
const KILLED = 137;
/** What a command leaves in its pipe and in the supervisor's buffers comes at once when it ends. */
const OVERDRAFT_BYTES = 2 * PIPE_BYTES;
const LONGEST_TIMER_MS = 2 ** 31 - 1;
/** A command that succeeds sooner is taken to have hit no limit. */
const BRIEF_MS = 100;

export type Command = Launch & { stdin?: Uint8Array; timeoutMs: number };
export type OnOutput = (stream: "stdout" | "stderr", data: Uint8Array) => void | Promise<void>;

export interface CommandResult {
  exitCode: number;
  limit?: "time" | "memory" | "processes" | "disk";
}

/** Hands on both streams, one chunk at a time, until they close. */
async function deliver(lanes: Record<"stdout" | "stderr", Lane>, onOutput: OnOutput): Promise<void> {
  let previous: unknown;
  const follow = (stream: "stdout" | "stderr"): Promise<unknown> =>
    new Promise((resolve, reject) => {
      const lane = lanes[stream].once("close", resolve);
      lane.on("data", (data: Buffer) => {
        lane.pause();
        previous = Promise.resolve(previous)
          .then(() => onOutput(stream, data))
          .then(() => lane.resume(), reject);
      });
    });
  await Promise.all([follow("stdout"), follow("stderr")]);
  await previous;
}

/** The commands of one code sandbox. */
export class GuestCommands {
  /** Rises with each command. */
  started = 0;
  running = 0;
  readonly #link: SupervisorLink;
  readonly #sandbox: Sandbox;
  #hits: Promise<LimitHits> = Promise.resolve({ memory: 0, processes: 0 });

  constructor(link: SupervisorLink, sandbox: Sandbox) {
    this.#link = link;
    this.#sandbox = sandbox;
  }

  async run(command: Command, onOutput: OnOutput, signal: AbortSignal): Promise<CommandResult> {
    const launch = checkedLaunch(command);
    if (this.running >= MAX_COMMANDS)
      throw new DormouseError("limit_exceeded", `a code sandbox runs at most ${MAX_COMMANDS} commands at once`);
    if (signal.aborted) return { exitCode: KILLED };
    const link = this.#link;
    const [hitsBefore, startedAt] = [this.#hits, performance.now()];
    const [stdout, stderr] = [link.openLane(OVERDRAFT_BYTES), link.openLane(OVERDRAFT_BYTES)];
    const stdin = command.stdin?.length ? link.openLane() : undefined;
    const patience = { ms: Number.POSITIVE_INFINITY };
    const ending = link.call("run", { launch, stdout: stdout.id, stderr: stderr.id, stdin: stdin?.id }, patience);
    stdin?.end(command.stdin);

    let timedOut = false;
    let failure: { error: unknown } | undefined;
    let giveUpOnReader = (): void => {};
    const kill = (): void => {
      patience.ms = Math.min(patience.ms, ANSWER_TIME_MS);
      link.call("kill", { command: stdout.id }).catch(() => {});
    };
    const abort = (): void => {
      kill();
      stdout.destroy();
      stderr.destroy();
      giveUpOnReader();
    };
    const delivered = new Promise<void>((resolve) => {
      giveUpOnReader = resolve;
      deliver({ stdout, stderr }, onOutput).then(resolve, (error) => {
        failure = { error };
        abort();
      });
    });
    const timer = setTimeout(
      () => {
        timedOut = !signal.aborted;
        kill();
      },
      Math.min(command.timeoutMs, LONGEST_TIMER_MS),
    );
    signal.addEventListener("abort", abort);
    this.started++;
    this.running++;
    try {
      const { exitCode, cause, job } = await ending;
      clearTimeout(timer);
      stdout.closeByPeer();
      stderr.closeByPeer();
      await delivered;
      if (failure) throw failure.error;
      if (exitCode === 0 || cause === "killed") {
        // Off the command's path, so that a later failure is not blamed for a limit that this one hit.
        if (performance.now() - startedAt > BRIEF_MS) this.#countHits();
        return cause === "killed" && timedOut ? { exitCode, limit: "time" } : { exitCode };
      }
      this.#countHits();
      const [before, after] = [await hitsBefore, await this.#hits];
      const limit = (["memory", "processes"] as const).find((name) => after[name] > before[name]) ?? cause;
      if (!limit) return { exitCode };
      // What it left running could keep every later command at the same limit.
      await link.call("clearUp", { job });
      return { exitCode, limit };
    } finally {
      this.running--;
      clearTimeout(timer);
      signal.removeEventListener("abort", abort);
      for (const lane of [stdout, stderr, stdin]) lane?.destroy();
    }
  }

  #countHits(): void {
    const known = this.#hits;
    this.#hits = this.#sandbox.limitHits().catch(() => known);
  }
}
