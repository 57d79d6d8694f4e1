import type { Duplex } from "node:stream";
import type { DriverName } from "../protocol/manifest.ts";

export interface Log {
  warn(fields: object, message: string): void;
}

export interface SandboxLimits {
  memoryBytes: number;
  cpus: number;
  /** Processes and threads. */
  processes: number;
  /** The size of `/tmp`, and of a code sandbox's workspace: the only places that can be written. */
  diskBytes: number;
}

/** A folder or file of the host, read-only. */
export interface Mount {
  source: string;
  target: string;
}

export interface SandboxSpec {
  /** An agent sandbox has Node alone. A code sandbox has a shell, other programs, loopback and a workspace too. */
  kind: "agent" | "code";
  /** A self-contained CommonJS file on the host. Node runs it inside, where `openChannel` gives its end of the channel. */
  script: string;
  limits: SandboxLimits;
  /** What an agent sandbox can count on, where its node has less memory than its limit. */
  usableBytes?: number;
  /** Left out for the driver's default. */
  image?: string;
  mounts?: Mount[];
  gpus?: number | "all";
}

/** How often a limit has been hit while the sandbox lived on. */
export interface LimitHits {
  memory: number;
  processes: number;
}

export interface SandboxSample {
  /** Without page cache that can be dropped. */
  memoryBytes: number;
  /** So far. */
  cpuMs: number;
  containerId?: string;
}

export interface SandboxExit {
  /** `memory`: it hit its memory limit. `destroyed`: `destroy` ended it. `crash`: anything else, such as SIGKILL. */
  cause: "memory" | "destroyed" | "crash";
  /** The exit code or signal, in words. */
  detail: string;
  /** The last few kilobytes that it wrote to stderr. */
  stderr: string;
}

export interface Sandbox {
  readonly id: string;
  /** The host process to signal to end the whole sandbox, where the driver has one. */
  readonly pid: number | undefined;
  /** The only way in or out. Its errors are handled by the driver and end the sandbox. */
  readonly channel: Duplex;
  /** Resolves once every process is gone and all that the sandbox held is released. Never rejects. */
  readonly exited: Promise<SandboxExit>;
  /** Stops every process until `resume`. A paused sandbox can be destroyed. */
  pause(): Promise<void>;
  resume(): Promise<void>;
  /** Counts that only rise. Those that the driver cannot know stay 0. On Docker it costs a call to the engine. */
  limitHits(): Promise<LimitHits>;
  /** May reject once it is ending. On Docker it costs a call to the engine. */
  usage(): Promise<SandboxSample>;
  destroy(): void;
}

export interface SandboxDriver {
  readonly name: DriverName;
  /** Rejects, naming the cause and the fix, if this machine cannot run the driver. Removes orphans of dead nodes. */
  prepare(): Promise<void>;
  /** Fetches the image if it is missing, once however many ask. Rejects, naming the cause, if it cannot be had. */
  ensureImage(image: string | undefined): Promise<void>;
  /** An abort removes whatever has been made so far. */
  start(spec: SandboxSpec, signal?: AbortSignal): Promise<Sandbox>;
}
