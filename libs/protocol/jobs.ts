/**
 * What a turn asks of its workspace. A job travels and is journaled as a request is, so it is replayed by the same rules.
 * Its body is the job as JSON, a newline, and any bulk: a command's input or a file's content.
 */

import type { HttpRequest } from "./guest.ts";
import type { Launch } from "./workspace.ts";

const SCHEME = "workspace:";
export const JOB_METHOD = "JOB";
const NEWLINE = 10;

export const DEFAULT_MAX_OUTPUT = 256 * 1024;
export const OUTPUT_STREAMS = ["stdout", "stderr"] as const;
export type OutputStream = (typeof OUTPUT_STREAMS)[number];

export type SandboxJob =
  | ({ kind: "exec"; timeoutMs?: number; maxOutput?: number; streamed?: boolean } & Launch)
  | ({ kind: "spawn"; name: string; restart?: boolean } & Launch)
  | { kind: "inspect" | "stop"; name: string };

/** Paths are text, as the agent wrote them. */
export type FileJob =
  | { kind: "read"; path: string; offset?: number; length?: number }
  | { kind: "write"; path: string; mode?: number }
  | { kind: "list"; path: string; recursive?: boolean }
  | { kind: "stat" | "remove" | "mkdir"; path: string }
  | { kind: "parcel"; paths: string[] };

export type Job = SandboxJob | FileJob;

/** The `data` of each part of a command's response, as MessagePack. */
export interface CommandPart {
  stdout?: Uint8Array;
  stderr?: Uint8Array;
  exitCode?: number;
  artifacts?: Partial<Record<OutputStream, string>>;
}

export const isJob = (url: string): boolean => url.startsWith(SCHEME);

export const startsProcess = (url: string): boolean => url === `${SCHEME}exec` || url === `${SCHEME}spawn`;

export function requestOf(job: Job, bulk?: Uint8Array): HttpRequest {
  const head = Buffer.from(`${JSON.stringify(job)}\n`);
  return { method: JOB_METHOD, url: SCHEME + job.kind, headers: [], body: bulk ? Buffer.concat([head, bulk]) : head };
}

export function splitJob(body: Uint8Array = new Uint8Array()): [job: Uint8Array, bulk: Uint8Array] {
  const end = body.indexOf(NEWLINE) + 1;
  return [body.subarray(0, end), body.subarray(end)];
}
