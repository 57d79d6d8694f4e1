import { DormouseError } from "./errors.ts";

const MiB = 1024 * 1024;

/** Each is the setting `limits.<name>`. */
export const DEFAULT_LIMITS = {
  /** A task's input or output, an event, or an effect's request or result. */
  valueBytes: 16 * MiB,
  stateBytes: 64 * MiB,
  nesting: 200,
  sessionIdBytes: 256,
  inboxTasks: 10_000,
  inboxBytes: 256 * MiB,
  turnEffects: 10_000,
  /** Agents calling agents. */
  callDepth: 32,
  /** Of one session. */
  schedules: 1000,
  /** All that one turn adds to the journal; its node keeps as much in memory to replay it. */
  turnBytes: 256 * MiB,
  bundleBytes: 64 * MiB,
  /** Files, folders and links in one workspace. */
  workspaceFiles: 200_000,
  /** What is kept of one stream of a command's output. */
  artifactBytes: 64 * MiB,
};

export type Limits = typeof DEFAULT_LIMITS;

export const overLimit = (what: string, name: keyof Limits, limit: number): string =>
  `${what} is over the limit limits.${name} (${limit})`;

export function assertWithin(what: string, size: number, name: keyof Limits, limits: Limits): void {
  if (size > limits[name])
    throw new DormouseError("limit_exceeded", overLimit(`${what} (${size})`, name, limits[name]));
}
