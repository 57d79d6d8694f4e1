import { isFilePath, joinPath, namesIn, pathError, splitPath } from "../protocol/file-path.ts";
import { digestOf } from "../protocol/task-key.ts";
import {
  type FileChange,
  type FileEntry,
  type FilePath,
  isArtifact,
  MAX_FILE_NAME_BYTES,
  MAX_PATH_BYTES,
  sizeOf,
} from "../protocol/workspace.ts";

export const DEFAULT_FOLDER: FileEntry = { kind: "folder", mode: 0o755 };
/** As on Linux. */
const MAX_LINKS = 40;

/** All that a sandbox can tell of an entry: not where its pieces are stored. */
function identityOf(entry: FileEntry): string {
  if (entry.kind === "link") return `link ${entry.target}`;
  if (entry.kind === "folder") return `folder ${entry.mode}`;
  return `file ${entry.mode} ${entry.mtime} ${entry.pieces.map(([hash]) => hash).join()}`;
}

export const isSameEntry = (a: FileEntry | null | undefined, b: FileEntry | null | undefined): boolean =>
  a === b || (!!a && !!b && identityOf(a) === identityOf(b));

/** A workspace's manifest. Every entry's parent is a folder, so no path in it leads through a link. */
export class FileTree {
  /** Of all but the artifacts. */
  count = 0;
  bytes = 0;
  pathBytes = 0;
  /** Rises with each change. */
  revision = 0;
  readonly #folders = new Map<FilePath, Map<string, FileEntry>>([["", new Map()]]);

  get(path: FilePath): FileEntry | undefined {
    if (path === "") return DEFAULT_FOLDER;
    const [folder, name] = splitPath(path);
    return this.#folders.get(folder)?.get(name);
  }

  childrenOf(folder: FilePath): ReadonlyMap<string, FileEntry> {
    return this.#folders.get(folder) ?? new Map();
  }

  /** All beneath a folder, each folder before what it holds. */
  *walk(top: FilePath = ""): Generator<[FilePath, FileEntry]> {
    const folders = [top];
    for (const folder of folders) {
      for (const [name, entry] of this.childrenOf(folder)) {
        const path = joinPath(folder, name);
        yield [path, entry];
        if (entry.kind === "folder") folders.push(path);
      }
    }
  }

  /** Makes the folders above each path, in place of whatever else is there. */
  apply(changes: Iterable<FileChange>): void {
    for (const [path, entry] of changes) {
      this.revision++;
      if (entry) this.#makeFolders(splitPath(path)[0]);
      this.#set(path, entry);
    }
  }

  /** What turns this tree into `other`, artifacts aside. Each folder comes before what it holds. */
  changesTo(other: FileTree): FileChange[] {
    const changes: FileChange[] = [];
    const folders = [""];
    for (const folder of folders) {
      const [had, wanted] = [this.childrenOf(folder), other.childrenOf(folder)];
      for (const name of had.keys()) if (!wanted.has(name)) changes.push([joinPath(folder, name), null]);
      for (const [name, entry] of wanted) {
        if (entry.kind === "folder") folders.push(joinPath(folder, name));
        if (!isSameEntry(had.get(name), entry)) changes.push([joinPath(folder, name), entry]);
      }
    }
    return changes.filter(([path]) => !isArtifact(path));
  }

  /**
   * Follows a path as a user writes it, in bytes, through links, and through a last one if `followLast`.
   * What it gives need not exist. Throws if the path leads outside the workspace or through a file.
   */
  resolve(written: string, followLast: boolean): FilePath {
    const outside = (): never => {
      throw pathError(written, "leads outside the workspace");
    };
    const pending = (namesIn(written) ?? outside()).reverse();
    let path = "";
    for (let links = 0, name = pending.pop(); name !== undefined; name = pending.pop()) {
      if (this.get(path)?.kind === "file") throw pathError(written, "leads through a file");
      if (name === "..") {
        path = path === "" ? outside() : splitPath(path)[0];
        continue;
      }
      const next = joinPath(path, name);
      if (next.length > MAX_PATH_BYTES || !isFilePath(name))
        throw pathError(written, `has a NUL, over ${MAX_PATH_BYTES} bytes, or a name over ${MAX_FILE_NAME_BYTES}`);
      const entry = this.get(next);
      if (entry?.kind !== "link" || (pending.length === 0 && !followLast)) {
        path = next;
        continue;
      }
      if (++links > MAX_LINKS) throw pathError(written, "leads through too many links");
      if (entry.target.startsWith("/")) path = "";
      pending.push(...(namesIn(entry.target) ?? outside()).reverse());
    }
    return path;
  }

  #makeFolders(deepest: FilePath): void {
    const missing: FilePath[] = [];
    for (let folder = deepest; !this.#folders.has(folder); folder = splitPath(folder)[0]) missing.push(folder);
    for (const folder of missing.reverse()) this.#set(folder, DEFAULT_FOLDER);
  }

  #set(path: FilePath, entry: FileEntry | null): void {
    const [folder, name] = splitPath(path);
    const siblings = this.#folders.get(folder);
    if (!siblings) return;
    const old = siblings.get(name);
    if (old?.kind === "folder" && entry?.kind !== "folder") {
      for (const [inner, gone] of [...this.walk(path)]) {
        this.#count(inner, gone, -1);
        this.#folders.delete(inner);
      }
      this.#folders.delete(path);
    }
    if (old) this.#count(path, old, -1);
    if (!entry) {
      siblings.delete(name);
      return;
    }
    siblings.set(name, entry);
    this.#count(path, entry, 1);
    if (entry.kind === "folder" && old?.kind !== "folder") this.#folders.set(path, new Map());
  }

  #count(path: FilePath, entry: FileEntry, sign: 1 | -1): void {
    if (isArtifact(path)) return;
    this.count += sign;
    this.pathBytes += sign * path.length;
    this.bytes += sign * sizeOf(entry);
  }
}

/** Names a file's content. */
export const contentHashOf = ({ pieces }: Extract<FileEntry, { kind: "file" }>): string =>
  digestOf(pieces.map(([hash]) => hash).join());
