import { encode } from "../../../libs/protocol/codec.ts";
import { DormouseError, refusalOf } from "../../../libs/protocol/errors.ts";
import { type CommandPart, DEFAULT_MAX_OUTPUT, type SandboxJob } from "../../../libs/protocol/jobs.ts";
import type { ResponsePart } from "../../../libs/protocol/records.ts";
import type { FileChange } from "../../../libs/protocol/workspace.ts";
import type { CodeSandbox } from "../../../libs/workspace/code-sandbox.ts";
import {
  errorOfExit,
  errorOfLimit,
  type JobError,
  limitError,
  timeOutError,
  undone,
} from "../../../libs/workspace/job-errors.ts";
import { CommandOutput } from "./command-output.ts";
import type { Computer } from "./computer.ts";
import type { Ledger } from "./ledger.ts";
import type { Setup, Surroundings } from "./surroundings.ts";

export interface Order {
  effect: number;
  /** Tells the effect from all others of its session. */
  id: string;
  setup: Setup;
  signal: AbortSignal;
  onPart(part: ResponsePart): void;
}

type Exec = Extract<SandboxJob, { kind: "exec" }>;
type Ending = { exitCode?: number; error?: JobError };

/** `ctx.exec`: runs commands, several at once, and stores each one's result together with the files as it left them. */
export class Commands {
  /** Those whose changes are neither stored nor undone yet. */
  running = 0;
  readonly #around: Surroundings;
  readonly #ledger: Ledger;
  readonly #computer: Computer;
  readonly #runs = new Map<Promise<void>, AbortSignal>();
  #checkpoints = 0;

  constructor(around: Surroundings, ledger: Ledger, computer: Computer) {
    this.#around = around;
    this.#ledger = ledger;
    this.#computer = computer;
  }

  /** A sandbox can be killed from outside, so a command that has shown and sent nothing gets one more. */
  async exec(job: Exec, stdin: Uint8Array, order: Order, isRepeat = false): Promise<void> {
    const { fold, packs, limits, sandboxes } = this.#around;
    const { maxOutput = DEFAULT_MAX_OUTPUT } = job;
    if (job.maxOutput && job.maxOutput > limits.valueBytes / 2)
      throw new DormouseError(
        "limit_exceeded",
        `maxOutput is at most half of limits.valueBytes (${limits.valueBytes})`,
      );
    order.signal.throwIfAborted();
    await this.afterKills();
    const sandbox = await this.#computer.ready();
    order.signal.throwIfAborted();
    const flood = new AbortController();
    const output = new CommandOutput({
      maxOutput,
      artifactBytes: limits.artifactBytes,
      name: order.id,
      packs,
      mask: order.setup.mask(),
      onPart: job.streamed ? (part) => order.onPart({ data: encode(part) }) : undefined,
      onFlood: () => flood.abort(),
    });
    this.#computer.countCommand(1);
    const run = this.#run(sandbox, job, stdin, order, output, AbortSignal.any([order.signal, flood.signal]));
    this.#runs.set(run, order.signal);
    try {
      await run.finally(() => {
        this.#runs.delete(run);
        this.#computer.countCommand(-1);
      });
    } catch (error) {
      output.discard();
      if (!sandbox.isDead || order.signal.aborted) throw error;
      const exit = await sandbox.exited;
      if (exit.cause === "destroyed" && refusalOf(error).code !== "unavailable") throw error;
      const mayRepeat = exit.cause !== "memory" && !output.shown && fold.turn?.effects.get(order.effect)?.safe;
      if (mayRepeat && !isRepeat) return this.exec(job, stdin, order, true);
      order.onPart({ done: true, error: undone(errorOfExit(exit, sandboxes.codeLimitsOf(order.setup.agent))) });
    }
  }

  /** Resolves once the commands that have been killed are dead and undone, so that no other stores their work. */
  afterKills(): Promise<unknown> {
    return Promise.allSettled([...this.#runs].flatMap(([run, { aborted }]) => (aborted ? [run] : [])));
  }

  /** Gives a function that makes a checkpoint, unless one has begun since now. So jobs that queue together share one. */
  checkpointFromNow(): () => Promise<void> {
    const before = this.#checkpoints;
    return async () => (this.#checkpoints === before ? this.checkpoint() : undefined);
  }

  /** Stores what background processes have written and what the last scan passed over, unless that would take in part of a command's work. Call in order. */
  async checkpoint(): Promise<void> {
    const sandbox = this.#computer.held;
    if (!sandbox || !this.#computer.mayHaveUnsaved || this.running > 0) return;
    this.#checkpoints++;
    try {
      this.#ledger.file(await this.#collect(sandbox, true), 0);
    } finally {
      this.#computer.setUnsure(false);
    }
  }

  async #run(
    sandbox: CodeSandbox,
    { command, cwd, env, timeoutMs: asked = Number.POSITIVE_INFINITY }: Exec,
    stdin: Uint8Array,
    order: Order,
    output: CommandOutput,
    signal: AbortSignal,
  ): Promise<void> {
    const { fold, packs, limits, sandboxes } = this.#around;
    const own = sandboxes.codeLimitsOf(order.setup.agent);
    const timeoutMs = Math.min(asked, own.commandTimeMs);
    await this.#ledger.inOrder(async () => {
      await sandbox.restore(fold.workspace.tree, packs);
      signal.throwIfAborted();
      this.running++;
    });
    let ending: Ending = {};
    let last: Awaited<ReturnType<CommandOutput["finish"]>> | undefined;
    try {
      await this.#computer.connections.noteOpenTunnel();
      const launch = { command, cwd, env, stdin: stdin.length > 0 ? stdin : undefined, timeoutMs };
      const { exitCode, limit } = await sandbox.run(launch, output.take, signal);
      if (output.flooded) ending = { error: limitError("limits.artifactBytes", limits.artifactBytes) };
      else if (limit === "time") ending = { error: timeOutError(timeoutMs, own.commandTimeMs) };
      else ending = limit ? { error: errorOfLimit(limit, own) } : { exitCode };
      order.signal.throwIfAborted();
      last = await output.finish();
    } finally {
      await this.#ledger.inOrder(async () => {
        this.running--;
        if (last) await this.#settle(sandbox, order, ending, last);
        else if (!sandbox.isDead) await this.#undo(sandbox);
      });
    }
  }

  async #settle(
    sandbox: CodeSandbox,
    { effect, onPart, signal }: Order,
    { exitCode, error: cut }: Ending,
    { part, changes: artifacts }: { part: CommandPart; changes: FileChange[] },
  ): Promise<void> {
    let error = cut;
    let changes: FileChange[] = [];
    if (error && (await this.#undo(sandbox))) error = undone(error);
    else {
      try {
        changes = await this.#collect(sandbox);
      } catch (thrown) {
        error = refusalOf(thrown);
        if (error.code !== "limit_exceeded") throw thrown;
        if (await this.#undo(sandbox)) error = undone(error);
      }
    }
    if (signal.aborted && (await this.#undo(sandbox))) return;
    this.#ledger.file([...changes, ...artifacts], changes.length > 0 ? effect : undefined);
    onPart({ data: encode({ ...part, exitCode } satisfies CommandPart), error, done: true });
  }

  async #collect(sandbox: CodeSandbox, thorough = false): Promise<FileChange[]> {
    const { fold, packs, limits } = this.#around;
    const { changes, busy, unsure } = await sandbox.collect(
      fold.workspace.tree,
      packs,
      limits.workspaceFiles,
      thorough,
    );
    // Until a thorough scan's changes are filed, the session must not sleep.
    this.#computer.setUnsure(unsure || thorough);
    this.#computer.setBusy(busy);
    return changes;
  }

  /** Puts the files back as the journal has them, unless other processes' work would go too. Gives whether it did. */
  async #undo(sandbox: CodeSandbox): Promise<boolean> {
    const { fold, packs } = this.#around;
    if (this.running > 0 || this.#computer.busy) return false;
    try {
      this.#computer.setBusy((await sandbox.rescan()).busy);
      await sandbox.restore(fold.workspace.tree, packs);
    } catch {
      // The next sandbox starts from the journal, which comes to the same.
      sandbox.destroy();
    }
    return true;
  }
}
