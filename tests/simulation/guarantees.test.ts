import { test } from "vitest";
import { simulate } from "./simulate.ts";

const FROM = Number(process.env.SIMULATION_FROM ?? 1);
const SEEDS = Number(process.env.SIMULATION_SEEDS ?? 300);
const BATCH = 100;

const batches = Array.from({ length: Math.ceil(SEEDS / BATCH) }, (_, index) => [
  FROM + index * BATCH,
  FROM + Math.min(SEEDS, (index + 1) * BATCH) - 1,
]);

test.each(batches)("G1 to G4 hold under the faults of seeds %i to %i", (first, last) => {
  for (let seed = first; seed <= last; seed++) simulate(seed);
});
