import { posix } from "node:path";
import { type CommandPart, OUTPUT_STREAMS, type OutputStream } from "../protocol/jobs.ts";
import { ARTIFACTS, type FileChange, type Launch, WORKSPACE_ROOT } from "../protocol/workspace.ts";
import type { Files } from "../sdk/workspace.ts";
import { PackWriter } from "../workspace/packs.ts";
import type { MemorySession } from "./memory-session.ts";

/** What an agent has given to `ctx.exec` or `ctx.spawn`. */
export interface Command {
  command: string;
  stdin: Buffer;
  /** The agent's `codeSandbox.env`, and the command's own. */
  env: Record<string, string>;
  /** Absolute. */
  cwd: string;
  /** Of a background process. */
  name?: string;
  /** Paths are from the top of the workspace, whatever `cwd` is. */
  files: Files;
  /** Aborted once the command is over, however it ended. */
  signal: AbortSignal;
  /** Writes output before the end. */
  print(data: string | Uint8Array, stream?: OutputStream): void;
}

export interface CommandResult {
  /** Default: 0. */
  exitCode?: number;
  stdout?: string | Uint8Array;
  stderr?: string | Uint8Array;
}

/** Stands in for the code sandbox. What it throws reaches the agent as the sandbox's crash. */
export type ExecHandler = (command: Command) => CommandResult | Promise<CommandResult>;

/** One call of the `exec` handler, and what it has printed. */
export class CommandRun {
  readonly control = new AbortController();
  readonly #session: MemorySession;
  readonly #launch: Launch & { name?: string };
  readonly #handler: ExecHandler;
  readonly #output: Record<OutputStream, Buffer[]> = { stdout: [], stderr: [] };
  readonly #taken = { stdout: 0, stderr: 0 };

  constructor(session: MemorySession, launch: Launch & { name?: string }) {
    const handler = session.outside.handlers?.exec;
    if (!handler)
      throw new Error(`nothing runs the command ${JSON.stringify(launch.command)}: give testAgent an \`exec\` handler`);
    this.#session = session;
    this.#launch = launch;
    this.#handler = handler;
  }

  /** Gives the exit code. */
  async run(files: Files, stdin: Uint8Array = new Uint8Array(), onPrint?: () => void): Promise<number> {
    const { command, name, env, cwd = "" } = this.#launch;
    const { signal } = this.control;
    const print: Command["print"] = (data, stream = "stdout") => {
      if (signal.aborted) return;
      this.#output[stream].push(Buffer.from(data));
      onPrint?.();
    };
    const result = await this.#handler({
      command,
      name,
      stdin: Buffer.from(stdin),
      env: { ...this.#session.agent.manifest.codeSandbox?.env, ...env },
      cwd: posix.resolve(WORKSPACE_ROOT, cwd),
      files,
      signal,
      print,
    });
    if (!result || typeof result !== "object")
      throw new Error(`the \`exec\` handler gave no result for ${JSON.stringify(command)}`);
    for (const stream of OUTPUT_STREAMS) if (result[stream]) print(result[stream], stream);
    return result.exitCode ?? 0;
  }

  printed(stream: OutputStream): Buffer {
    return Buffer.concat(this.#output[stream]);
  }

  /** What has not been taken yet of each stream's first `maxOutput` bytes. */
  takePart(maxOutput: number): CommandPart {
    const part: CommandPart = {};
    for (const stream of OUTPUT_STREAMS) {
      const data = this.printed(stream).subarray(this.#taken[stream], maxOutput);
      this.#taken[stream] += data.length;
      if (data.length > 0) part[stream] = data;
    }
    return part;
  }

  /** The last part, and the changes that keep its artifacts. */
  async finish(maxOutput: number, id: string): Promise<{ part: CommandPart; artifacts: FileChange[] }> {
    const part = this.takePart(maxOutput);
    const artifacts: FileChange[] = [];
    const writer = new PackWriter(this.#session.outside.packs);
    for (const stream of OUTPUT_STREAMS) {
      const [data, path] = [this.printed(stream), `${ARTIFACTS}/${id}.${stream}`];
      if (data.length <= maxOutput) continue;
      const pieces = await writer.addFile([data]);
      artifacts.push([path, { kind: "file", mode: 0o444, mtime: this.#session.time.now, pieces }]);
      part.artifacts = { ...part.artifacts, [stream]: path };
    }
    await writer.finish();
    return { part, artifacts };
  }
}
