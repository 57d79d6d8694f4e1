import { jetstreamManager } from "@nats-io/jetstream";
import { STREAMS } from "../../../libs/protocol/subjects.ts";
import { Conversation } from "../conversation.ts";
import { runLoad } from "../load.ts";
import { connectToNats } from "../systems/dormouse-fleet.ts";
import type { Running } from "../systems/system.ts";
import { cpuMicroseconds, totalOf } from "../usage.ts";
import { type Figure, latencyFigure, onlyDormouse, type Scale, type Targets, type Workload } from "./workload.ts";

const WARM_UP_MS = 3000;
const MEASURED_MS = 10_000;

interface SteadyLoad {
  name: string;
  targets: Targets;
  /** One is measured by its latency, and more by their throughput. */
  sessions: number;
  steps?: number;
}

function measure(system: Running, scale: Scale, load: SteadyLoad): Promise<Figure> {
  const conversations = Conversation.many(system, load.sessions);
  return measureSteady(system, scale, load, (lane) => conversations[lane].chat({ steps: load.steps }));
}

export async function measureSteady(
  system: Running,
  scale: Scale,
  { name, targets, sessions }: SteadyLoad,
  turn: (lane: number) => Promise<unknown>,
): Promise<Figure> {
  const loadFor = (ms: number) => runLoad({ lanes: sessions, ms }, turn);
  await loadFor(scale.of(WARM_UP_MS));

  const before = cpuMicroseconds(system.processes());
  const ownBefore = process.cpuUsage();
  const { latenciesMs, elapsedMs } = await loadFor(scale.loadMs(MEASURED_MS));
  const own = process.cpuUsage(ownBefore);
  const after = Object.entries(cpuMicroseconds(system.processes()));

  const turns = latenciesMs.length;
  const perTurn = Object.fromEntries(after.map(([part, used]) => [part, (used - before[part]) / turns]));
  const cpu = { all: totalOf(perTurn), ...perTurn, "(load generator)": (own.user + own.system) / turns };
  const figure = { ...latencyFigure(name, targets, latenciesMs), breakdowns: { "CPU µs per turn": cpu } };
  return sessions === 1 ? figure : { ...figure, unit: "turns/s", value: (turns / elapsedMs) * 1000 };
}

export const oneSession: Workload = async (system, scale) => [
  await measure(system, scale, { name: "W1 one session", targets: { restate: 2 }, sessions: 1 }),
];

export const manySessions: Workload = async (system, scale) => [
  await measure(system, scale, { name: "W2 64 sessions", targets: { restate: 4 }, sessions: 64 }),
];

/** Once the results stream has a consumer, it also stores the results that callers wait for. */
export const manySessionsConsumed = onlyDormouse(async (system, scale) => {
  const nats = await connectToNats(system.fleet);
  await (await jetstreamManager(nats)).consumers.add(STREAMS.results, { durable_name: "bench", ack_policy: "none" });
  await nats.close();
  return [await measure(system, scale, { name: "W2 with results stored in JetStream", targets: {}, sessions: 64 })];
});

export const tenSteps: Workload = async (system, scale) => [
  await measure(system, scale, { name: "W3 ten steps", targets: { restate: 4 }, sessions: 1, steps: 10 }),
  await measure(system, scale, { name: "W3 ten steps, 64 sessions", targets: { restate: 4 }, sessions: 64, steps: 10 }),
];
