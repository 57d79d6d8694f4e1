import fc from "fast-check";
import { expect, test } from "vitest";
import { decode, encode } from "../protocol/codec.ts";
import { fileChanges, fileOf, listingOf, treeOf } from "./test-files.ts";
import { WorkspaceFold } from "./workspace-fold.ts";

const reloaded = (fold) => new WorkspaceFold(decode(encode(fold.takeSnapshot())));

test("looks, snapshots and reloads at any points leave the same tree", () => {
  const step = fc.tuple(fileChanges, fc.constantFrom("nothing", "look", "snapshot", "reload"));
  fc.assert(
    fc.property(fc.array(step, { maxLength: 8 }), (steps) => {
      let fold = new WorkspaceFold();
      const expected = treeOf([]);
      for (const [changes, next] of steps) {
        fold.add(encode(changes));
        expected.apply(changes);
        if (next === "look") expect(fold.tree.count).toBe(expected.count);
        if (next === "snapshot") fold.takeSnapshot();
        if (next === "reload") fold = reloaded(fold);
      }
      expect(listingOf(fold.tree)).toEqual(listingOf(expected));
    }),
    { seed: 1, numRuns: 100 },
  );
});

test("a snapshot's size follows the tree, not its history", () => {
  const fold = new WorkspaceFold();
  const rewrite = encode([["file", fileOf(1)]]);
  for (let round = 0; round < 100; round++) {
    fold.add(rewrite);
    expect(Buffer.concat(fold.takeSnapshot().parts).length).toBeLessThanOrEqual(2 * rewrite.length);
  }
});

test("the processes to restart survive a reload", () => {
  const fold = new WorkspaceFold();
  for (const name of ["kept", "stopped"]) fold.setRestart(name, encode({ command: name }));
  fold.setRestart("stopped", undefined);
  const restarts = [...reloaded(fold).restarts].map(([name, launch]) => [name, decode(launch)]);
  expect(restarts).toEqual([["kept", { command: "kept" }]]);
});
