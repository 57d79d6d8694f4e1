import assert from "node:assert/strict";
import { Clients } from "./clients.ts";
import { heal, LATEST_FAULT_MS, startFaults } from "./faults.ts";
import { Fleet } from "./fleet/fleet.ts";
import { World } from "./world.ts";

const TASKS_MS = 8000;
const FAULTS_MS = TASKS_MS + LATEST_FAULT_MS;
const PROGRESS_MS = 120_000;
/** Long enough for the last outage to end and the last delayed message to arrive. */
const AFTERMATH_MS = 5000;
const STORY_LINES = 60;

function play(world: World): void {
  const fleet = new Fleet(world);
  const { checker, streams, store } = fleet;
  const clients = new Clients(fleet, TASKS_MS);
  startFaults(fleet, clients.busyTimes);
  world.run(FAULTS_MS);
  heal(fleet);

  const isDone = (): boolean =>
    clients.waiting === 0 &&
    streams.every(({ messages }) => messages.size === 0) &&
    [...checker.ledgers.values()].every(({ unfinished }) => unfinished.length === 0);
  world.run(AFTERMATH_MS);
  while (!isDone()) {
    assert(world.now < FAULTS_MS + PROGRESS_MS, "G1: no progress after the faults were healed");
    world.run(500);
  }
  for (const address of checker.ledgers.keys()) checker.stored(address, store.model.image(address));
}

/** Runs a fleet through the faults that the seed picks. Throws, naming the seed, if a guarantee is broken. */
export function simulate(seed: number): World {
  const world = new World(seed);
  try {
    play(world);
  } catch (cause) {
    const again = `SIMULATION_FROM=${seed} SIMULATION_SEEDS=1 npx vitest run tests/simulation/guarantees`;
    const story = world.story.slice(-STORY_LINES).join("\n");
    throw new Error(`seed ${seed}, at ${world.now} ms: ${cause.message}\nRun it again: ${again}\n${story}`, { cause });
  }
  return world;
}
