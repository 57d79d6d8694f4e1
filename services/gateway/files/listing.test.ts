import fc from "fast-check";
import { expect, test } from "vitest";
import { FileTree } from "../../../libs/session/file-tree.ts";
import { entriesIn } from "./listing.ts";

const path = fc
  .array(fc.constantFrom("a", "a-", "b", "\xff"), { minLength: 1, maxLength: 3 })
  .map((names) => names.join("/"));
/** A folder comes straight before what it holds. */
const order = (path) => path.replaceAll("/", "\0");

test("a listing goes on after any cursor, whether or not that entry still exists", () => {
  fc.assert(
    fc.property(fc.array(path), path, fc.boolean(), (paths, after, recursive) => {
      const tree = new FileTree();
      tree.apply([...paths, ".dormouse-artifacts/x"].map((path) => [path, { kind: "link", target: "x" }]));
      const expected = [...tree.walk()]
        .map(([path]) => path)
        .filter((path) => order(path) > order(after) && (recursive || !path.includes("/")))
        .sort((a, b) => (order(a) < order(b) ? -1 : 1));
      expect([...entriesIn(tree, "", recursive, after)].map(([path]) => path)).toEqual(expected);
    }),
    { seed: 1 },
  );
});

test("artifacts are listed only by their folder's name", () => {
  const tree = new FileTree();
  tree.apply([[".dormouse-artifacts/x", { kind: "link", target: "x" }]]);
  expect([[...entriesIn(tree, "", true)].length, [...entriesIn(tree, ".dormouse-artifacts", true)].length]).toEqual([
    0, 1,
  ]);
});
