import { expect, test } from "vitest";
import { WaitingRoom } from "./waiting-room.ts";

function flooded() {
  const room = new WaitingRoom();
  for (let index = 0; index < 10_000; index++) room.enter(`big.agent.${index}`);
  return room;
}

/** Calls until somebody finds no place. Gives those that did. */
function fill(room, places) {
  const placed = [];
  while (room.size > 0) {
    const group = room.call();
    const lucky = group.slice(0, places - placed.length);
    room.answered(lucky);
    placed.push(...lucky);
    if (lucky.length < group.length) break;
  }
  return placed;
}

test("when places come one at a time, one tenant's one is behind a few of another's 10,000", () => {
  const room = flooded();
  for (let round = 0; round < 50; round++) fill(room, 1);
  room.enter("small.agent.only");
  expect([1, 1, 1, 1].flatMap((places) => fill(room, places))).toContain("small.agent.only");
});

test("it is bounded for each agent, and everybody in it is placed once", () => {
  const room = flooded();
  const { size } = room;
  expect(size).toBeLessThan(10_000);
  const first = fill(room, 7);
  expect(room.enter(room.call()[0])).toBe(false);
  const placed = [...first, ...fill(room, size)];
  expect([placed.length, new Set(placed).size, room.size]).toEqual([size, size, 0]);
});
