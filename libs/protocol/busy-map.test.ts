import fc from "fast-check";
import { expect, test } from "vitest";
import { BusyMap } from "./busy-map.ts";

test("it holds what a Map holds, in the same order, through many renewals", () => {
  const operations = fc.array(fc.tuple(fc.boolean(), fc.nat(20)), { minLength: 1500, maxLength: 2000 });
  fc.assert(
    fc.property(operations, (steps) => {
      const [busy, plain] = [new BusyMap(), new Map()];
      for (const [index, [sets, key]] of steps.entries()) {
        for (const map of [busy, plain]) sets ? map.set(key, index) : map.delete(key);
      }
      expect([...busy]).toEqual([...plain]);
    }),
    { seed: 1, numRuns: 10 },
  );
});

test("going through it passes over what is deleted meanwhile, also across a renewal", () => {
  const map = new BusyMap();
  for (const key of ["a", "b", "c"]) map.set(key, key);
  const seen = [];
  for (const value of map.values()) {
    seen.push(value);
    for (let round = 0; round < 1000; round++) map.set("a", "a");
    map.delete("b");
  }
  expect(seen).toEqual(["a", "c"]);
});
