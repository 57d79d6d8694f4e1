import { setTimeout as sleep } from "node:timers/promises";
import { decode } from "@msgpack/msgpack";
import { publicSubjects } from "../../../libs/protocol/subjects.ts";
import { runLoad } from "../load.ts";
import type { Dormouse } from "../systems/dormouse.ts";
import { connectToNats, deploy, nodeCounts } from "../systems/dormouse-fleet.ts";
import { megabytes, totalOf } from "../usage.ts";
import { type Figure, onlyDormouse } from "./workload.ts";

const SESSIONS = 10_000;
const LANES = 64;
/** Time for garbage collection, for flushes, and for the node to free a sandbox that no session is using. */
const REST_MS = 22_000;
const PATIENCE_MS = 60_000;
const TARGET_MS = 5000;
/** Between setting the last timer and its time, so that every session has hibernated. */
const LEAD_MS = 4000;
/** How long to listen for a timer that fires again. */
const AFTERWARDS_MS = 2000;

const toEach = ({ post }: Dormouse, prefix: string, count: number, route: string, body: object) =>
  runLoad({ lanes: LANES, count }, (_, index) => post(`/v1/agents/waiting/sessions/${prefix}-${index}/${route}`, body));

async function patiently(isDone: () => boolean | Promise<boolean>): Promise<void> {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline && !(await isDone()); ) await sleep(250);
}

/** Runs `cause`, after which each session must wake once. Gives when each one's result arrived. */
async function wakings({ fleet }: Dormouse, count: number, cause: () => Promise<unknown>): Promise<number[]> {
  const nats = await connectToNats(fleet);
  const arrivals = new Map<string, number>();
  const faults: unknown[] = [];
  nats.subscribe(publicSubjects.results("default.waiting.*"), {
    callback(_, { data }) {
      const result = decode(data);
      if (result.output > 1 || result.error) faults.push(result);
      else if (result.output === 1 && !arrivals.has(result.session_id)) arrivals.set(result.session_id, Date.now());
    },
  });
  try {
    await nats.flush();
    await cause();
    await patiently(() => arrivals.size === count);
    await sleep(AFTERWARDS_MS);
  } finally {
    await nats.close();
  }
  if (faults.length > 0) throw new Error(`a session failed or woke twice: ${JSON.stringify(faults[0])}`);
  if (arrivals.size !== count) throw new Error(`${arrivals.size} of ${count} sessions woke`);
  return [...arrivals.values()];
}

export const waitingSessions = onlyDormouse(async (system, scale) => {
  const { fleet } = system;
  const count = scale.of(SESSIONS);
  await deploy(fleet, "waiting");
  const before = { counts: await nodeCounts(fleet), rss: megabytes(system.processes(), "Rss") };
  await toEach(system, "signal", count, "tasks", { input: { by: "signal" } });
  await patiently(async () => (await nodeCounts(fleet)).awake_sessions <= before.counts.awake_sessions);
  await sleep(scale.of(REST_MS));
  const [counts, rss] = [await nodeCounts(fleet), megabytes(system.processes(), "Rss")];
  // Memory saved by forgetting would not count.
  await wakings(system, count, () => toEach(system, "signal", count, "signals/wake", {}));

  const name = `${count.toLocaleString("en-US")} waiting sessions`;
  // The warm-up's sessions and sandbox are still there.
  const added = (what: string, unit: Figure["unit"]): Figure => ({
    name: `${name}, ${what.replace("_", " ")}`,
    value: counts[what] - before.counts[what],
    unit,
    targets: {},
  });
  const breakdowns = { "RSS MB": rss, "RSS MB before": { all: totalOf(before.rss), ...before.rss } };
  return [
    ...["awake_sessions", "running_turns", "used_sandboxes"].map((what) => added(what, "more")),
    { name: `${name}, RSS`, value: totalOf(rss), unit: "MB", targets: {}, breakdowns },
  ];
});

export const timers = onlyDormouse(async (system, scale) => {
  const count = scale.of(SESSIONS);
  await deploy(system.fleet, "waiting");
  const figures: Figure[] = [];
  for (const by of ["sleep", "schedule"]) {
    // The time must be chosen before the first timer is set, so a tenth as many, due next year, show how long that takes.
    const distant = { input: { by, at: Date.now() + 365 * 86_400_000 } };
    const trial = await toEach(system, `distant-${by}`, Math.ceil(count / 10), "tasks", distant);
    const at = Math.ceil(Date.now() + 12 * trial.elapsedMs + LEAD_MS);
    const arrivals = await wakings(system, count, async () => {
      await toEach(system, by, count, "tasks", { input: { by, at } });
      if (Date.now() >= at) throw new Error("the timers fell due before all were set");
      await sleep(at - Date.now());
    });
    const [first, last] = [Math.min(...arrivals) - at, Math.max(...arrivals) - at];
    if (first < 0) throw new Error(`a timer fired ${-first} ms early`);
    const name = `${count.toLocaleString("en-US")} timers at once, ctx.${by}, last result`;
    figures.push({
      name,
      value: last,
      unit: "ms",
      targets: {},
      under: TARGET_MS,
      breakdowns: { "ms after the time": { first, last } },
    });
  }
  return figures;
});
