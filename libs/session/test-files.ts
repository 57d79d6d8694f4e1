/** Trees and changes for tests. */

import fc from "fast-check";
import type { FileChange, FileEntry } from "../protocol/workspace.ts";
import { FileTree } from "./file-tree.ts";

export const fileOf = (size: number): FileEntry => ({
  kind: "file",
  mode: 0o644,
  mtime: 0,
  pieces: [[`hash-${size}`, size, "pack", 0]],
});

const path = fc
  .array(fc.constantFrom("a", "b", "\xff\n", "__proto__", ".dormouse-artifacts"), { minLength: 1, maxLength: 3 })
  .map((names) => names.join("/"));

const entry = fc.oneof(
  fc.integer({ min: 1, max: 4 }).map(fileOf),
  fc.constantFrom<FileEntry | null>(null, { kind: "folder", mode: 0o700 }, { kind: "link", target: "a" }),
);

export const fileChanges: fc.Arbitrary<FileChange[]> = fc.array(fc.tuple(path, entry), { maxLength: 30, size: "max" });

export function treeOf(changes: FileChange[]): FileTree {
  const tree = new FileTree();
  tree.apply(changes);
  return tree;
}

export const listingOf = (tree: FileTree, top = ""): Map<string, FileEntry> => new Map(tree.walk(top));
