import type { Duplex } from "node:stream";

export interface SandboxLimits {
  memoryBytes: number;
  cpus: number;
  /** Processes and threads. */
  processes: number;
  /** The size of `/tmp`, the only place that can be written. */
  diskBytes: number;
}

export interface SandboxSpec {
  /** A self-contained CommonJS file on the host. Node runs it inside, with the channel as descriptor 3. */
  script: string;
  limits: SandboxLimits;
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
  destroy(): void;
}

export interface SandboxDriver {
  readonly name: string;
  /** Rejects, naming the cause and the fix, if this machine cannot run the driver. Removes orphans of dead nodes. */
  prepare(): Promise<void>;
  start(spec: SandboxSpec): Promise<Sandbox>;
}
