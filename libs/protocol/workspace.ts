/** A session's files: a stored format. The journal has the manifest, as differences, and object storage the bytes. */

import type { Address } from "./address.ts";

/** Where a code sandbox has the workspace. */
export const WORKSPACE_ROOT = "/workspace";
/** A top-level folder of the manifest that is in no sandbox and counts against no disk: commands' overlong output. */
export const ARTIFACTS = ".dormouse-artifacts";

/** The most in one pack, and the size of every piece of a file but its last. */
export const PACK_BYTES = 512 * 1024;
export const MAX_PATH_BYTES = 4000;
export const MAX_FILE_NAME_BYTES = 255;

/** What all of a workspace's paths may add up to, given `limits.workspaceFiles`: deep folders cost more than their number. */
export const maxPathBytesFor = (maxFiles: number): number => 1024 * 1024 + 128 * maxFiles;
export const PATHS_TOO_LONG = "the workspace's paths are too long in all for the limit limits.workspaceFiles";

/** Relative to the workspace, with no `.`, `..` or empty name. Each character is one byte, so any file name fits. */
export type FilePath = string;

/** Part of a file, and where it lies. A pack is an immutable object named by its own hash. */
export type Piece = [hash: string, size: number, pack: string, offset: number];

export type FileEntry =
  /** `mtime` is in whole milliseconds. */
  | { kind: "file"; mode: number; mtime: number; pieces: Piece[] }
  | { kind: "folder"; mode: number }
  /** The target is in bytes, as a path is. It may lead anywhere: only a sandbox follows it out of the workspace. */
  | { kind: "link"; target: string };

/** Null removes the path and all beneath it. */
export type FileChange = [path: FilePath, entry: FileEntry | null];

/** A shell line and what it starts with. `cwd` is text, relative to the workspace or absolute. */
export interface Launch {
  command: string;
  cwd?: string;
  env?: Record<string, string>;
}

export interface WorkspaceSnapshot {
  /** Each is `FileChange[]` as MessagePack. */
  parts: Uint8Array[];
  restarts: [name: string, launch: Uint8Array][];
}

/** Files on their way into a session. `list` holds `FileChange[]` as MessagePack, and all lies among that session's packs. */
export interface Parcel {
  origin: number;
  list: Piece[];
}

/** One incarnation of a session: a deleted session's packs are never those of the next with its id. */
export interface PackOwner {
  address: Address;
  origin: number;
}

export interface PackStore {
  /** Resolves once the pack is durable. */
  putPack(request: PackOwner & { pack: string; data: Uint8Array }): Promise<void>;
  /** Null if there is no such pack. */
  readPack(request: PackOwner & { pack: string; offset: number; length: number }): Promise<Uint8Array | null>;
  /** The origin that the session has, or will have once it is made. */
  originOf(request: { address: Address }): Promise<number>;
}

export const sizeOf = (entry: FileEntry | null | undefined): number =>
  entry?.kind === "file" ? entry.pieces.reduce((sum, [, size]) => sum + size, 0) : 0;

export const isArtifact = (path: FilePath): boolean => path === ARTIFACTS || path.startsWith(`${ARTIFACTS}/`);
