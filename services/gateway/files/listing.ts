import type { FileBody, Page } from "../../../libs/protocol/api.ts";
import { joinPath, splitPath, textOfPath } from "../../../libs/protocol/file-path.ts";
import { ARTIFACTS, type FileEntry, type FilePath, sizeOf } from "../../../libs/protocol/workspace.ts";
import { contentHashOf, type FileTree } from "../../../libs/session/file-tree.ts";
import { encodePath } from "./url-path.ts";

/** The gateway's trees never change, so a folder is sorted once for all its pages. */
const sorted = new WeakMap<object, string[]>();

function sortedNames(tree: FileTree, folder: FilePath): string[] {
  const children = tree.childrenOf(folder);
  const names = sorted.get(children) ?? [...children.keys()].filter((name) => folder || name !== ARTIFACTS).sort();
  sorted.set(children, names);
  return names;
}

function indexAfter(names: string[], name: string): number {
  let [low, high] = [0, names.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((names[middle] as string) <= name) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** What a folder holds, by name, each folder followed by what is in it. `after` is relative, and need not exist. */
export function* entriesIn(
  tree: FileTree,
  top: FilePath,
  recursive: boolean,
  after: FilePath = "",
): Generator<[FilePath, FileEntry]> {
  const levels: { folder: FilePath; names: string[]; next: number }[] = [];
  const enter = (folder: FilePath, last: string): void => {
    const names = sortedNames(tree, folder);
    levels.push({ folder, names, next: indexAfter(names, last) });
  };
  let folder = top;
  for (const name of [...after.split("/").filter(Boolean), ""]) {
    enter(folder, name);
    if (!recursive) break;
    folder = joinPath(folder, name);
  }
  for (let level = levels.at(-1); level; level = levels.at(-1)) {
    const name = level.names[level.next++];
    if (name === undefined) {
      levels.pop();
      continue;
    }
    const path = joinPath(level.folder, name);
    const entry = tree.get(path) as FileEntry;
    yield [path, entry];
    if (recursive && entry.kind === "folder") enter(path, "");
  }
}

export const beneath = (folder: FilePath, path: FilePath): FilePath => path.slice(folder ? folder.length + 1 : 0);

export const modeText = (mode: number): string => mode.toString(8).padStart(3, "0");

/** A sandbox can set a time that no `Date` holds. */
export const dateOf = (mtime: number): Date => new Date(Math.min(Math.max(mtime, 0), Date.UTC(9999, 0)));

export function bodyOf(path: FilePath, entry: FileEntry): FileBody {
  const names = { name: textOfPath(splitPath(path)[1]), path: textOfPath(path), encoded_path: encodePath(path) };
  if (entry.kind === "link") return { ...names, kind: "link", target: textOfPath(entry.target) };
  const mode = modeText(entry.mode);
  if (entry.kind === "folder") return { ...names, kind: "folder", mode };
  const modified_at = dateOf(entry.mtime).toISOString();
  return { ...names, kind: "file", mode, size: sizeOf(entry), modified_at, hash: contentHashOf(entry) };
}

export function pageOf(
  tree: FileTree,
  folder: FilePath,
  { recursive, limit, cursor = "" }: { recursive: boolean; limit: number; cursor?: string },
): Page<FileBody> {
  const items: FileBody[] = [];
  let last = "";
  for (const [path, entry] of entriesIn(tree, folder, recursive, Buffer.from(cursor, "base64url").toString("latin1"))) {
    if (items.length === limit) return { items, next_cursor: Buffer.from(last, "latin1").toString("base64url") };
    items.push(bodyOf(path, entry));
    last = beneath(folder, path);
  }
  return { items, next_cursor: null };
}
