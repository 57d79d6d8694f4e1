import { expect, test } from "vitest";
import { BEATS_UNTIL_LOST, Liveness } from "./liveness.ts";

const ownBeats = (nodes, count) => Array.from({ length: count }, () => nodes.ownBeat()).flat();

function withNodes(...names) {
  const nodes = new Liveness();
  for (const node of names) nodes.nodeBeat({ node, status: "ready" });
  return nodes;
}

test("a silent node is lost once, and is back with its next beat", () => {
  const nodes = withNodes("a", "b");
  expect(ownBeats(nodes, BEATS_UNTIL_LOST)).toEqual([]);
  expect(nodes.nodeBeat({ node: "b", status: "ready" })).toBe(false);
  expect(ownBeats(nodes, 3)).toEqual(["a"]);
  expect([nodes.isLost("a"), nodes.ready]).toEqual([true, ["b"]]);
  expect(nodes.nodeBeat({ node: "a", status: "ready" })).toBe(true);
  expect([nodes.isLost("a"), nodes.ready]).toEqual([false, ["b", "a"]]);
});

test("a node never heard of is not lost until it has had time to be heard", () => {
  const nodes = withNodes();
  ownBeats(nodes, BEATS_UNTIL_LOST - 1);
  expect(nodes.isLost("stranger")).toBe(false);
  nodes.ownBeat();
  expect(nodes.isLost("stranger")).toBe(true);
});

test("after an outage of NATS every node has its full time again", () => {
  const nodes = withNodes("a");
  ownBeats(nodes, BEATS_UNTIL_LOST);
  nodes.reconnected();
  expect(nodes.isLost("stranger")).toBe(false);
  expect(ownBeats(nodes, BEATS_UNTIL_LOST)).toEqual([]);
});

test("a draining node is alive but takes no sessions", () => {
  const nodes = withNodes("a");
  expect(nodes.nodeBeat({ node: "a", status: "draining" })).toBe(true);
  expect([nodes.isAlive("a"), nodes.ready]).toEqual([true, []]);
  nodes.nodeBeat({ node: "a", status: "gone" });
  expect(nodes.isAlive("a")).toBe(false);
});
