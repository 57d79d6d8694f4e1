import { expect, test } from "vitest";
import { partitionOf } from "../protocol/address.ts";
import { nodeFor } from "./placement.ts";

const addresses = Array.from(
  { length: 16_000 },
  (_, n) => `acme.support.${Buffer.from(`u${n}`).toString("base64url")}`,
);
const nodes = ["node-1", "node-2", "node-3", "node-4"];

test.each([
  ["all sessions", addresses, 0.05],
  ["the sessions of one partition", addresses.filter((address) => partitionOf(address, 16) === 0), 0.2],
])("%s spread evenly over nodes with similar names", (_, sessions, tolerance) => {
  for (const node of nodes) {
    const share = sessions.filter((address) => nodeFor(address, nodes) === node).length / sessions.length;
    expect(Math.abs(share * nodes.length - 1)).toBeLessThan(tolerance);
  }
});

test("a node that leaves moves only its own sessions, in whatever order the rest are listed", () => {
  const rest = nodes.slice(1).reverse();
  const moved = addresses.filter((address) => nodeFor(address, rest) !== nodeFor(address, nodes));
  expect(new Set(moved.map((address) => nodeFor(address, nodes)))).toEqual(new Set(["node-1"]));
});
