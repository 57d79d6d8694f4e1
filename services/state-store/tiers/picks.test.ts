import { expect, test } from "vitest";
import { picksOf } from "./picks.ts";

const queue = (agentPath, since, archiveAfterMs = 1000) => ({ partition: 0, agentPath, since, archiveAfterMs });

test("each agent's sessions go after its own idle time", () => {
  expect(picksOf([queue("a.slow", 0), queue("a.quick", 400, 100)], 500, false)).toEqual([
    { partition: 0, agentPath: "a.quick", before: 400, reason: "idle" },
  ]);
});

test("under pressure the longest idle go first, and none that is younger than one left waiting", () => {
  const queues = Array.from({ length: 10 }, (_, n) => queue(`a.${9 - n}`, 9 - n));
  expect(picksOf(queues, 500, true)).toEqual(
    Array.from({ length: 8 }, (_, n) => ({ partition: 0, agentPath: `a.${n}`, before: 8, reason: "memory" })),
  );
});
