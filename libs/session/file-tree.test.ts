import fc from "fast-check";
import { expect, test } from "vitest";
import { sizeOf } from "../protocol/workspace.ts";
import { contentHashOf, DEFAULT_FOLDER, isSameEntry } from "./file-tree.ts";
import { fileChanges, fileOf, listingOf, treeOf } from "./test-files.ts";

const SEEDED = { seed: 1, numRuns: 200 };
const link = (target) => ({ kind: "link", target });

/** The same rules on a flat map. */
function modelOf(changes) {
  const model = new Map();
  for (const [path, entry] of changes) {
    if (entry?.kind !== "folder")
      for (const other of model.keys()) if (other.startsWith(`${path}/`)) model.delete(other);
    model.delete(path);
    if (!entry) continue;
    model.set(path, entry);
    for (const { index } of path.matchAll(/\//g))
      if (model.get(path.slice(0, index))?.kind !== "folder") model.set(path.slice(0, index), DEFAULT_FOLDER);
  }
  return model;
}

test("a tree holds what a flat map would, and counts all but its artifacts", () => {
  fc.assert(
    fc.property(fileChanges, (changes) => {
      const [tree, model] = [treeOf(changes), modelOf(changes)];
      expect(new Map(tree.walk())).toEqual(model);
      const counted = [...model].filter(([path]) => !path.startsWith(".dormouse-artifacts"));
      expect(tree.count).toBe(counted.length);
      expect(tree.bytes).toBe(counted.reduce((sum, [, entry]) => sum + sizeOf(entry), 0));
      expect(tree.revision).toBe(changes.length);
    }),
    SEEDED,
  );
});

test("changesTo turns one tree into another, artifacts aside, and each change is needed", () => {
  fc.assert(
    fc.property(fileChanges, fileChanges, (first, second) => {
      const [tree, other] = [treeOf(first), treeOf(second)];
      const artifacts = listingOf(tree, ".dormouse-artifacts");
      for (const [path, entry] of tree.changesTo(other)) {
        expect(isSameEntry(tree.get(path) ?? null, entry)).toBe(false);
        expect(tree.get(path.replace(/\/?[^/]+$/, ""))?.kind).toBe("folder");
        tree.apply([[path, entry]]);
      }
      expect(listingOf(tree, ".dormouse-artifacts")).toEqual(artifacts);
      for (const each of [tree, other]) each.apply([[".dormouse-artifacts", null]]);
      expect(listingOf(tree)).toEqual(listingOf(other));
    }),
    SEEDED,
  );
});

test("where a file is stored is no part of what it is", () => {
  const moved = { ...fileOf(3), pieces: [["hash-3", 3, "elsewhere", 9]] };
  expect(isSameEntry(fileOf(3), moved)).toBe(true);
  expect(isSameEntry(fileOf(3), { ...moved, mtime: 1 })).toBe(false);
  expect(contentHashOf({ ...moved, mtime: 1 })).toBe(contentHashOf(fileOf(3)));
  expect(contentHashOf(fileOf(4))).not.toBe(contentHashOf(fileOf(3)));
});

const linked = treeOf([
  ["a/b/file", fileOf(1)],
  ["deep", link("a/b")],
  ["a/absolute", link("/workspace/deep/file")],
  ["a/up", link("../..")],
  ["out", link("/etc")],
  ["loop", link("loop")],
]);

test.each([
  ["/workspace", true, ""],
  ["./a//b/../new", true, "a/new"],
  ["deep/../x", true, "a/x"],
  ["a/absolute", true, "a/b/file"],
  ["a/absolute", false, "a/absolute"],
  ["out", false, "out"],
])("%s (following the last link: %s) resolves to %j", (written, followLast, path) => {
  expect(linked.resolve(written, followLast)).toBe(path);
});

test.each([
  ["..", "outside"],
  ["/workspace2/a", "outside"],
  ["a/up", "outside"],
  ["out/passwd", "outside"],
  ["deep/file/x", "through a file"],
  ["loop", "too many links"],
  ["a\0", "NUL"],
  ["n".repeat(256), "a name over"],
])("%j is refused", (written, problem) => {
  expect(() => linked.resolve(written, true)).toThrow(problem);
});
