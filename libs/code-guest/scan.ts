import { closeSync, fstatSync, readlinkSync, type Stats } from "node:fs";
import { setImmediate as nextTurn } from "node:timers/promises";
import ignore, { type Ignore } from "ignore";
import { MAX_SCAN_BYTES, overDisk, type Settings, type StoredFile, weightOf } from "../protocol/code-guest.ts";
import { DormouseError } from "../protocol/errors.ts";
import { joinPath, textOfPath } from "../protocol/file-path.ts";
import { overLimit } from "../protocol/limits.ts";
import { digestOf } from "../protocol/task-key.ts";
import {
  ARTIFACTS,
  type FileChange,
  type FileEntry,
  type FilePath,
  MAX_PATH_BYTES,
  maxPathBytesFor,
  PACK_BYTES,
  PATHS_TOO_LONG,
  type Piece,
  sizeOf,
} from "../protocol/workspace.ts";
import { type FileTree, isSameEntry } from "../session/file-tree.ts";
import type { Process } from "./census.ts";
import { modeOf, mtimeOf, namesIn, onDisk, openFile, READABLE, readInto, statsOf, unlessGone, Visit } from "./disk.ts";
import { areAffordable, mayHaveBeenMapped } from "./mapped.ts";
import { inodeOf, openForWriting } from "./open-files.ts";
import { isSameSignature, isUnchanged, sign, untilTrusted, WORTH_WAITING_BYTES } from "./signatures.ts";

/** How long a scan may keep commands' output and connections waiting. */
const SLICE_MS = 10;

const scratch = Buffer.allocUnsafe(PACK_BYTES);

interface ScanOptions extends Pick<Settings, "exclude" | "diskBytes"> {
  maxFiles: number;
  /** The processes whose unfinished files wait for a later scan. */
  writers(): Process[];
  /** The inodes that background processes have had open for writing since the last scan. */
  backgroundFiles: Set<string>;
  /** Hash every file that may have been written through a mapping, however many there are. */
  thorough: boolean;
}

/** One pass over the workspace. All is counted before any file is read, and the mirror is left as it is. */
export class Scan {
  /** It has passed over files that only a thorough scan would find changed. */
  unsure = false;
  readonly #mirror: FileTree;
  readonly #options: ScanOptions;
  readonly #visit = new Visit(READABLE);
  readonly #changes: FileChange[] = [];
  readonly #toRead: [FilePath, Stats][] = [];
  readonly #doubtful: [FilePath, Stats][] = [];
  #excluded: Ignore | undefined;
  #count = 0;
  #bytes = 0;
  #pathBytes = 0;
  #sliceEnd = performance.now() + SLICE_MS;

  constructor(mirror: FileTree, options: ScanOptions) {
    this.#mirror = mirror;
    this.#options = options;
  }

  /** What turns the mirror into what is on disk. */
  async changes(): Promise<FileChange[]> {
    try {
      const folders: [FilePath, Stats?][] = [[""]];
      for (const [folder, stats] of folders) {
        const names = this.#visit.enter(folder, stats) ? namesIn(folder) : [];
        const known = this.#mirror.childrenOf(folder);
        const kept: string[] = [];
        for (const name of names) {
          const [path, old] = [joinPath(folder, name), known.get(name)];
          const found = this.#look(path, old);
          if (found && old) kept.push(name);
          if (found?.isDirectory()) folders.push([path, found]);
          if (this.#count % 256 === 255) await this.#giveWay();
        }
        if (kept.length < known.size) this.#removeOthers(folder, new Set(kept));
      }
      this.unsure = !this.#options.thorough && !areAffordable(this.#doubtful.map(([, stats]) => stats));
      if (!this.unsure) for (const file of this.#doubtful) this.#toRead.push(file);
      await this.#readFiles();
    } finally {
      this.#visit.leave();
    }
    if (this.#changes.reduce((sum, change) => sum + weightOf(change), 0) <= MAX_SCAN_BYTES) return this.#changes;
    throw new DormouseError("limit_exceeded", "too many long paths changed at once, even for limits.workspaceFiles");
  }

  /** Gives nothing for what is not stored. */
  #look(path: FilePath, old: FileEntry | undefined): Stats | undefined {
    if (path === ARTIFACTS) return undefined;
    if (path.length > MAX_PATH_BYTES) return this.#refuseLong(path);
    const stats = statsOf(path);
    if (!stats || (!old && this.#isExcluded(path, stats.isDirectory()))) return undefined;
    if (stats.isFile()) {
      this.#addBytes(stats.size);
      if (!old || !isUnchanged(old, stats)) this.#toRead.push([path, stats]);
      else if (mayHaveBeenMapped(stats, this.#options.backgroundFiles)) this.#doubtful.push([path, stats]);
    } else if (stats.isDirectory()) this.#note(path, old, { kind: "folder", mode: modeOf(stats) });
    else {
      const target = stats.isSymbolicLink() && unlessGone(() => readlinkSync(onDisk(path), "latin1"));
      if (!target) return undefined;
      this.#note(path, old, { kind: "link", target });
    }
    const { maxFiles } = this.#options;
    this.#pathBytes += path.length;
    if (this.#pathBytes > maxPathBytesFor(maxFiles)) throw new DormouseError("limit_exceeded", PATHS_TOO_LONG);
    if (++this.#count <= maxFiles) return stats;
    throw new DormouseError("limit_exceeded", overLimit("the workspace's number of files", "workspaceFiles", maxFiles));
  }

  #refuseLong(path: FilePath): undefined {
    if (this.#isExcluded(path, true)) return undefined;
    const start = JSON.stringify(textOfPath(path.slice(0, 100)));
    throw new DormouseError(
      "limit_exceeded",
      `the path that starts ${start} has over ${MAX_PATH_BYTES} bytes, the most for any of limits.workspaceFiles`,
    );
  }

  #isExcluded(path: FilePath, isFolder: boolean): boolean {
    const { exclude } = this.#options;
    if (exclude.length === 0) return false;
    // Made for each scan, since it remembers every path that it is asked about.
    this.#excluded ??= ignore({ ignorecase: false, allowRelativePaths: true }).add(exclude);
    return this.#excluded.ignores(textOfPath(path) + (isFolder ? "/" : ""));
  }

  #removeOthers(folder: FilePath, kept: Set<string>): void {
    for (const name of this.#mirror.childrenOf(folder).keys())
      if (!kept.has(name)) this.#changes.push([joinPath(folder, name), null]);
  }

  /** Gives the entry that the mirror will have. */
  #note(path: FilePath, old: FileEntry | undefined, entry: FileEntry): FileEntry {
    if (old && isSameEntry(old, entry)) return old;
    this.#changes.push([path, entry]);
    return entry;
  }

  #addBytes(bytes: number): void {
    this.#bytes += bytes;
    if (this.#bytes > this.#options.diskBytes) throw overDisk(this.#options.diskBytes);
  }

  /** A file that no writer has open, and that is the same before that is checked and after it is read, is whole. */
  async #readFiles(): Promise<void> {
    if (this.#toRead.length === 0) return;
    const writers = this.#options.writers();
    const unfinished = openForWriting(writers);
    for (const [path, seen] of this.#toRead) {
      const old = this.#mirror.get(path);
      const opened = unfinished.has(inodeOf(seen)) ? "held" : openFile(path, seen);
      if (!opened || opened === "held") {
        this.#leaveOut(path, seen.size, opened ? old : undefined);
        continue;
      }
      const { fd, stats } = opened;
      try {
        this.#addBytes(stats.size - seen.size);
        if (stats.size >= WORTH_WAITING_BYTES) await untilTrusted(stats);
        const knownAt = Date.now();
        const file = await this.#hash(fd, stats);
        // Unlocking a file to read it moves its ctime.
        const before = seen.mode & 0o400 ? seen : { ...seen, ctimeMs: stats.ctimeMs };
        if (writers.length > 0 && !isSameSignature(before, fstatSync(fd))) this.#leaveOut(path, stats.size, old);
        else sign(this.#note(path, old, file), stats, knownAt);
      } finally {
        closeSync(fd);
      }
    }
  }

  /** Leaves `kept` in the mirror in place of the file on disk. */
  #leaveOut(path: FilePath, size: number, kept: FileEntry | undefined): void {
    this.#addBytes(sizeOf(kept) - size);
    if ((!kept || kept.kind === "folder") && this.#mirror.get(path)) this.#changes.push([path, null]);
  }

  async #hash(fd: number, stats: Stats): Promise<StoredFile> {
    const pieces: Piece[] = [];
    for (let at = 0; at < stats.size; at += PACK_BYTES) {
      const data = readInto(scratch.subarray(0, stats.size - at), fd, at);
      if (data.length > 0) pieces.push([digestOf(data), data.length, "", 0]);
      await this.#giveWay();
      if (data.length < PACK_BYTES) break;
    }
    return { kind: "file", mode: modeOf(stats), mtime: mtimeOf(stats), pieces };
  }

  async #giveWay(): Promise<void> {
    if (performance.now() < this.#sliceEnd) return;
    await nextTurn();
    this.#sliceEnd = performance.now() + SLICE_MS;
  }
}
