import { expect, test } from "vitest";
import { FairQueue } from "./fair-queue.ts";

const drain = (queue) => Array.from({ length: queue.size }, () => queue.shift());

test("tenants take turns, then each tenant's agents, and an agent's items keep their order", () => {
  const queue = new FairQueue();
  for (const item of ["a.x 1", "a.x 2", "a.x 3", "a.y 1", "b.x 1", "b.x 2"]) queue.add(item.slice(0, 3), item);
  expect(drain(queue)).toEqual(["a.x 1", "b.x 1", "a.y 1", "b.x 2", "a.x 2", "a.x 3"]);
  expect(queue.shift()).toBeUndefined();
});

test("an item is there once, within its agent's bound, until it is deleted", () => {
  const queue = new FairQueue();
  expect([1, 1, 2, 3].map((item) => queue.add("a.x", item, 2))).toEqual([true, false, true, false]);
  queue.add("b.x", 4);
  expect([queue.delete("b.x", 4), queue.delete("b.x", 4), queue.delete("a.x", 1)]).toEqual([true, false, true]);
  expect(drain(queue)).toEqual([2]);
});
