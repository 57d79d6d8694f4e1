/**
 * The workspace on disk. Every call is synchronous, because that is several times faster, and because Node's thread
 * pool cannot start in a sandbox that is at its process limit.
 */

import {
  chmodSync,
  closeSync,
  constants,
  fstatSync,
  lstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  readSync,
  rmdirSync,
  type Stats,
  unlinkSync,
} from "node:fs";
import { joinPath, splitPath } from "../protocol/file-path.ts";
import { type FilePath, WORKSPACE_ROOT } from "../protocol/workspace.ts";

const NOT_ASCII = /[\x80-\xff]/;
const GONE = new Set(["ENOENT", "ENOTDIR", "ELOOP", "ENXIO", "EINVAL"]);
const MAY_BE_MISSING = { throwIfNoEntry: false };

/** Neither follows a link nor waits for the other end of a FIFO. */
export const PLAINLY = constants.O_NOFOLLOW | constants.O_NONBLOCK;
export const READABLE = 0o500;
export const WRITABLE = 0o700;

export const modeOf = ({ mode }: Stats): number => mode & 0o7777;

export const mtimeOf = ({ mtimeMs }: Stats): number =>
  Math.max(Number.MIN_SAFE_INTEGER, Math.min(Number.MAX_SAFE_INTEGER, Math.floor(mtimeMs)));

export function onDisk(path: FilePath): string | Buffer {
  const absolute = `${WORKSPACE_ROOT}/${path}`;
  return NOT_ASCII.test(path) ? Buffer.from(absolute, "latin1") : absolute;
}

/** Undefined if a running program has removed the file, or put another kind in its place. */
export function unlessGone<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch (error) {
    if (GONE.has((error as NodeJS.ErrnoException).code ?? "")) return undefined;
    throw error;
  }
}

export const statsOf = (path: FilePath): Stats | undefined => unlessGone(() => lstatSync(onDisk(path), MAY_BE_MISSING));

export const namesIn = (folder: FilePath): string[] => unlessGone(() => readdirSync(onDisk(folder), "latin1")) ?? [];

const setMode = (path: FilePath, mode: number): void => unlessGone(() => chmodSync(onDisk(path), mode));

/** Opens a regular file to read, whatever its mode, and leaves its access time to show what programs have read. */
export function openFile(path: FilePath, seen = statsOf(path)): { fd: number; stats: Stats } | undefined {
  if (!seen?.isFile()) return undefined;
  const isLocked = (seen.mode & 0o400) === 0;
  if (isLocked) setMode(path, modeOf(seen) | 0o400);
  const fd = unlessGone(() => openSync(onDisk(path), constants.O_RDONLY | constants.O_NOATIME | PLAINLY));
  if (isLocked) setMode(path, modeOf(seen));
  if (fd === undefined) return undefined;
  const stats = fstatSync(fd);
  if (stats.isFile()) return { fd, stats };
  closeSync(fd);
  return undefined;
}

/** Gives less than the whole buffer only at the end of the file. */
export function readInto(buffer: Buffer, fd: number, offset: number): Buffer {
  let filled = 0;
  for (let length = 1; length > 0 && filled < buffer.length; filled += length)
    length = readSync(fd, buffer, filled, buffer.length - filled, offset + filled);
  return buffer.subarray(0, filled);
}

/** Removes it and all beneath it, whatever their modes. */
export function remove(top: FilePath): void {
  const paths = [top];
  const folders: FilePath[] = [];
  for (const path of paths) {
    const stats = statsOf(path);
    if (!stats) continue;
    if (!stats.isDirectory()) {
      unlessGone(() => unlinkSync(onDisk(path)));
      continue;
    }
    setMode(path, WRITABLE);
    folders.push(path);
    for (const name of namesIn(path)) paths.push(joinPath(path, name));
  }
  for (const folder of folders.reverse()) unlessGone(() => rmdirSync(onDisk(folder)));
}

/** The folders that one piece of work is in. Those whose modes would keep it out are unlocked until it leaves. */
export class Visit {
  readonly #access: number;
  /** Each with the mode to leave it in, and after the folders above it. */
  readonly #entered = new Map<FilePath, number | undefined>();

  constructor(access: typeof READABLE | typeof WRITABLE) {
    this.#access = access;
  }

  /** False if it, or a folder above it, is missing or is something else, such as a link. */
  enter(folder: FilePath, known?: Stats): boolean {
    if (this.#entered.has(folder)) return true;
    if (folder !== "" && !this.enter(splitPath(folder)[0])) return false;
    const stats = known ?? statsOf(folder);
    if (!stats?.isDirectory()) return false;
    const isLocked = (stats.mode & this.#access) !== this.#access;
    if (isLocked) setMode(folder, modeOf(stats) | this.#access);
    this.#entered.set(folder, isLocked ? modeOf(stats) : undefined);
    return true;
  }

  /** Makes the folder and those above it, in place of whatever else is there. */
  make(folder: FilePath, mode?: number): void {
    if (!this.enter(folder)) {
      this.make(splitPath(folder)[0]);
      remove(folder);
      mkdirSync(onDisk(folder));
      this.enter(folder);
    }
    if (mode !== undefined) this.#entered.set(folder, mode);
  }

  leave(): void {
    for (const [folder, mode] of [...this.#entered].reverse()) if (mode !== undefined) setMode(folder, mode);
    this.#entered.clear();
  }
}
