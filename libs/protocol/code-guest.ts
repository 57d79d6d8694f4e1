/** What a node and the supervisor in its code sandbox say to each other. The node asks, and the supervisor answers. */

import { hash } from "node:crypto";
import { DormouseError } from "./errors.ts";
import type { LaneMessage } from "./lanes.ts";
import type { FileChange, FileEntry, FilePath, Launch } from "./workspace.ts";

export const MAX_CONNECTIONS = 128;
/** What is kept of each stream of a background process. */
export const TAIL_BYTES = 64 * 1024;
/** The most that Linux lets a pipe hold. */
export const PIPE_BYTES = 1024 * 1024;
export const MAX_ERROR_LENGTH = 1000;
/** Of the changes that one scan finds, by `weightOf`. */
export const MAX_SCAN_BYTES = 64 * 1024 * 1024;
/** Reads or writes in flight at once. */
export const TRANSFER_WINDOW = 3;

const PAGE_BYTES = 256 * 1024;

export type StoredFile = Extract<FileEntry, { kind: "file" }>;
export type FileRange = [path: FilePath, offset: number, length: number];

export interface Settings {
  exclude: string[];
  env: Record<string, string>;
  diskBytes: number;
  processes: number;
}

export interface Ending {
  exitCode: number;
  /** What the supervisor could see for itself. `killed` says that `kill` reached the command in time. */
  cause?: "killed" | "disk" | "processes";
  /** For `clearUp`, if it failed and left processes behind. */
  job?: number;
}

/** The pieces of these files name no pack. */
export interface ScanPage {
  changes: FileChange[];
  more: boolean;
  busy: boolean;
  unsure: boolean;
}

type Nothing = Record<never, never>;

/** Each request's fields, and its answer. */
export interface Calls {
  ping: [Nothing, null];
  /** A command is known by its `stdout` lane. All its output comes before the answer. */
  run: [{ launch: Launch; stdout: number; stderr: number; stdin?: number }, Ending];
  kill: [{ command: number }, null];
  /** After a failure at a limit: kills what that job left, and what earlier commands left if it hogs the processes. */
  clearUp: [{ job?: number }, null];
  spawn: [{ name: string; launch: Launch }, null];
  inspect: [{ name: string }, { exitCode?: number; stdout: Uint8Array; stderr: Uint8Array } | null];
  stop: [{ name: string }, null];

  /** Moves the supervisor's copy of the mirror to what is inside, or fails and leaves it. */
  scan: [{ maxFiles: number; holdBack: boolean; thorough: boolean }, ScanPage];
  nextPage: [Nothing, ScanPage];
  fingerprint: [Nothing, string];
  /** Up to `PACK_BYTES` in all. A file that has shrunk or gone gives fewer bytes than were asked for. */
  read: [{ ranges: FileRange[] }, Uint8Array[]];
  /** Keeps one file open for `read` until the next `pin` or `amend`, whatever happens to its name. */
  pin: [{ path: FilePath }, { mode: number; mtime: number; size: number } | null];
  /** Corrects the copy of the mirror, for files that changed after they were scanned. */
  amend: [{ changes: FileChange[] }, null];

  /** A restore is every `place`, then every `write`, then `seal`. */
  place: [{ changes: FileChange[] }, null];
  write: [{ parts: [path: FilePath, offset: number, data: Uint8Array][] }, null];
  seal: [Nothing, null];
}

export type CallName = keyof Calls;

export type ToCodeGuest =
  | { type: "call"; id: number; name: CallName; request: unknown }
  | { type: "configure"; settings: Settings }
  | LaneMessage;

export type FromCodeGuest =
  | { type: "answer"; id: number; answer: unknown }
  | { type: "failure"; id: number; code: "invalid_request" | "limit_exceeded" | "internal"; message: string }
  /** A program has connected to the proxy. */
  | { type: "connection"; lane: number }
  | LaneMessage;

/** No less than its size in a message. */
export function weightOf([path, entry]: FileChange): number {
  const target = entry?.kind === "link" ? entry.target.length : 0;
  return 64 + 2 * (path.length + target) + (entry?.kind === "file" ? 64 * entry.pieces.length : 0);
}

/** Groups items, in order. Only a group of one is ever over the limit. */
export function* batchesOf<Item>(
  items: Iterable<Item>,
  weigh: (item: Item) => number,
  limit: number,
): Generator<Item[]> {
  let batch: Item[] = [];
  let weight = 0;
  for (const item of items) {
    const added = weigh(item);
    if (batch.length > 0 && weight + added > limit) {
      yield batch;
      [batch, weight] = [[], 0];
    }
    batch.push(item);
    weight += added;
  }
  if (batch.length > 0) yield batch;
}

export const pagesOf = (changes: FileChange[]): FileChange[][] => [...batchesOf(changes, weightOf, PAGE_BYTES)];

function describe(entry: FileEntry): unknown[] {
  if (entry.kind === "link") return [entry.target];
  return entry.kind === "folder" ? [entry.mode] : [entry.mode, entry.mtime, entry.pieces.map(([piece]) => piece)];
}

/** Of a whole workspace, in any order. */
export function fingerprintOf(entries: Iterable<[FilePath, FileEntry]>): string {
  const lines = Array.from(entries, ([path, entry]) =>
    hash("sha256", JSON.stringify([path, describe(entry)]), "base64"),
  );
  return hash("sha256", lines.sort().join(), "base64");
}

export const overDisk = (diskBytes: number): DormouseError =>
  new DormouseError("limit_exceeded", `the workspace is over the limit codeSandbox.diskBytes (${diskBytes})`);
