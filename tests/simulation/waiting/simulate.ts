/** Sessions that wait, call each other and are cancelled, while nodes die and messages repeat and overtake. */

import assert from "node:assert/strict";
import { addressOf } from "../../../libs/protocol/address.ts";
import { DEFAULT_LIMITS } from "../../../libs/protocol/limits.ts";
import { taskKeyFor } from "../../../libs/protocol/task-key.ts";
import { World } from "../world.ts";
import { Place } from "./place.ts";
import { encodeScript, SESSIONS, scriptOf } from "./script.ts";

const BUSY_MS = 10_000;
const REPEAT_MS = 500;
/** Longer than any wait's time-out. */
const ROUND_MS = 5000;
const PROGRESS_MS = 3_600_000;
const STORY_LINES = 60;

const ADDRESSES = SESSIONS.map((sessionId) => addressOf({ tenant: "acme", agent: "agent", sessionId }, DEFAULT_LIMITS));
const SIGNAL = { kind: "signal", name: "go", sender: "test" };

/** Each signal that was sent has been seen by one turn or is still kept, and each task has run once and ended once. */
function audit(place: Place, sent: string[]): void {
  const keysOf = (type) => place.journal.filter((record) => record.type === type).map(({ key }) => key);
  const given = [];
  let offer: string | undefined;
  for (const record of place.journal) {
    if (record.type === "responded") offer = record.from === SIGNAL.sender ? record.offer : undefined;
    else if (record.type === "seen" && offer) given.push(offer);
  }
  const kept = place.fold.signals.list.map(({ key }) => key);
  assert.deepEqual([...given, ...kept].sort(), [...sent].sort(), "a signal was lost, or given twice");
  for (const keys of ["accepted", "started", "ended"].map(keysOf))
    assert.equal(new Set(keys).size, keys.length, "a task was accepted, started or ended twice");
}

function play(world: World): void {
  const { random } = world;
  let unconfirmed = 0;
  let keys = 0;

  function send({ to, key, purpose, data = Buffer.of() }): void {
    let confirmed = false;
    const attempt = (): void => {
      places.get(to).dispatch([{ key, trace: "", inputHash: "", input: data, purpose }], (answer) => {
        if (answer.verdicts && !confirmed) unconfirmed--;
        confirmed ||= answer.verdicts !== undefined;
      });
      const repeats = random.percent(20);
      world.after(random.below(2 * REPEAT_MS), () => (repeats || !confirmed) && attempt());
    };
    unconfirmed++;
    world.after(random.below(random.pick([5, 300])), attempt);
  }

  const places = new Map(ADDRESSES.map((address) => [address, new Place(world, address, send)]));
  const signals = new Map(ADDRESSES.map((address) => [address, []]));
  function signal(to: string): void {
    const key = taskKeyFor(to, String(++keys));
    signals.get(to).push(key);
    send({ to, key, purpose: SIGNAL });
  }

  const sometime = (action) => world.after(random.below(BUSY_MS), action);
  for (const [to, place] of places) {
    place.danger = random.pick([0, 10, 30]);
    for (let count = random.below(4); count > 0; count--) {
      const key = taskKeyFor(to, String(++keys));
      const purpose = { kind: "task", busy: random.percent(10) ? "interrupt" : "queue" };
      sometime(() => send({ to, key, purpose, data: encodeScript(scriptOf(random)) }));
      if (random.percent(20)) sometime(() => send({ to, key, purpose: { kind: "cancel" } }));
      sometime(() => signal(to));
      sometime(() => (random.percent(50) ? place.crash() : place.drain()));
    }
  }
  world.run(BUSY_MS + ROUND_MS);
  for (const place of places.values()) place.danger = 0;

  while (unconfirmed > 0 || [...places.values()].some(({ stored }) => stored.unfinished > 0)) {
    assert(world.now < PROGRESS_MS, "a wait is stranded");
    for (const [to, { fold }] of places) {
      // Only to a turn that has none, since another signal would also wake one that had been overlooked.
      if (
        fold.turn?.waits.listeners.has(SIGNAL.name) &&
        fold.signals.size === 0 &&
        fold.turn.waits.deadlines.size === 0
      )
        signal(to);
    }
    world.run(ROUND_MS);
  }
  for (const [to, place] of places) audit(place, signals.get(to));
}

/** Throws, naming the seed, if a guarantee is broken. */
export function simulateWaiting(seed: number): World {
  const world = new World(seed);
  try {
    play(world);
  } catch (cause) {
    const story = world.story.slice(-STORY_LINES).join("\n");
    throw new Error(`seed ${seed}, at ${world.now} ms: ${cause.message}\n${story}`, { cause });
  }
  return world;
}
