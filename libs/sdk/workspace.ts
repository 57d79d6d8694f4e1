import type { Duration } from "../protocol/duration.ts";

export interface LaunchOptions {
  /** Default: the workspace. */
  cwd?: string;
  env?: Record<string, string>;
}

export interface ExecOptions extends LaunchOptions {
  stdin?: string | Uint8Array;
  /** Default, and at most: the code sandbox's `commandTime`. */
  timeout?: Duration;
  /** The bytes of each stream that the result has. Default: 256 KiB. */
  maxOutput?: number;
  /** Is given the output as it comes, up to `maxOutput`. */
  onOutput?(text: string, stream: "stdout" | "stderr"): void;
  signal?: AbortSignal;
}

export interface ExecResult {
  /** 128 plus the number of a signal that ended it. */
  exitCode: number;
  stdout: string;
  stderr: string;
  /** For each stream that was longer than `maxOutput`: the path at which `ctx.files` has all of it. */
  artifacts?: { stdout?: string; stderr?: string };
}

export interface SpawnOptions extends LaunchOptions {
  /** For `ctx.process`. A process of the same name is stopped first. Default: a new name. */
  name?: string;
  /** Start it again whenever the session gets a new sandbox, until it is stopped. */
  restart?: boolean;
}

export interface ProcessLogs {
  /** `gone`: the session's present sandbox has never had it. */
  status: "running" | "exited" | "gone";
  exitCode?: number;
  /** The end of each stream. */
  stdout: string;
  stderr: string;
}

export interface BackgroundProcess {
  readonly name: string;
  logs(): Promise<ProcessLogs>;
  /** Ends it and its children. */
  stop(): Promise<void>;
}

export interface FileInfo {
  /** From the top of the workspace. */
  path: string;
  kind: "file" | "folder" | "link";
  size: number;
  mode: number;
  /** Of a file. */
  modified?: Date;
  /** Of a link. */
  target?: string;
}

/** The workspace. It needs no sandbox. Paths are relative to its top, which commands see as `/workspace`. */
export interface Files {
  /** As UTF-8. */
  read(path: string): Promise<string>;
  readBytes(path: string, range?: { offset?: number; length?: number }): Promise<Uint8Array>;
  /** Makes the folders above it too. Without a mode, a file keeps the one it has. */
  write(path: string, content: string | Uint8Array, options?: { mode?: number }): Promise<void>;
  /** Sorted by path. */
  list(folder?: string, options?: { recursive?: boolean }): Promise<FileInfo[]>;
  /** Undefined if nothing is there. A link is not followed. */
  stat(path: string): Promise<FileInfo | undefined>;
  mkdir(path: string): Promise<void>;
  /** With all beneath it. Nothing need be there. */
  remove(path: string): Promise<void>;
}

/** A command could not run to its end, or a file could not be read or written. An exit code other than 0 is not one. */
export class WorkspaceError extends Error {
  override name = "WorkspaceError";
  readonly code: "not_found" | "invalid_request" | "limit_exceeded" | "timed_out" | "sandbox_crashed" | (string & {});
  /** What a command had written by then. */
  readonly output: Omit<ExecResult, "exitCode"> | undefined;

  constructor(code: string, message: string, output?: Omit<ExecResult, "exitCode">) {
    super(message);
    this.code = code;
    this.output = output;
  }

  // Each turn evaluates its own copy of this class, and the runtime has another.
  static override [Symbol.hasInstance](value: unknown): boolean {
    return (value as Error | undefined)?.name === "WorkspaceError";
  }
}
