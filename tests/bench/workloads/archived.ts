import { mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import { Redis } from "ioredis";
import { cacheDir } from "../../../libs/local/programs-cache.ts";
import { fleetKey } from "../../../libs/platform/redis.ts";
import { addStubs, usedMemory } from "../../support/archived-sessions.ts";
import { until } from "../../support/fleet.ts";
import { Conversation } from "../conversation.ts";
import { forEach, quantile } from "../load.ts";
import { messageAt } from "../messages.ts";
import type { Dormouse } from "../systems/dormouse.ts";
import { startComputers } from "../systems/dormouse-computers.ts";
import { deploy } from "../systems/dormouse-fleet.ts";
import { type Figure, latencyFigure, onComputers } from "./workload.ts";

const SESSIONS = "/v1/agents/archived/sessions";
const KB = 1000;
const [FEW, MANY] = [10_000, 1_000_000];
/** Enough to fill a page from each prefix. */
const LEAST = 2000;
const TARGET = { wakeMs: 25, bytes: 200, ratio: 1.2 };
const PATIENCE_MS = 300_000;

function completed(task) {
  if (task.status !== "completed") throw new Error(`a task did not complete: ${JSON.stringify(task)}`);
  return task.output;
}

async function list({ fleet }: Dormouse, query: string) {
  const response = await fetch(`${fleet.url}${SESSIONS}?${query}`, {
    headers: { authorization: `Bearer ${fleet.apiKey}` },
  });
  if (!response.ok) throw new Error(`a listing gave ${response.status}`);
  return (await response.json()).items;
}

const conversationsOn = (system: Dormouse, count: number): Conversation[] => {
  const turn = async (id, input) => completed(await system.post(`${SESSIONS}/${id}/tasks?wait=30s`, { input }));
  return Conversation.many({ ...system, turn }, count);
};

/** Real sessions, which the archiver has moved to S3. */
async function archivedOn(system: Dormouse, count: number, bytes: number): Promise<Conversation[]> {
  const conversations = conversationsOn(system, count);
  await forEach(conversations, 2, async (conversation) => {
    await conversation.append(bytes);
    await system.post(`${SESSIONS}/${conversation.id}/hibernate`, {});
  });
  await until(async () => (await list(system, "status=hibernated&limit=1")).length === 0, "the archiver", PATIENCE_MS);
  return conversations;
}

export const wakeFromS3 = onComputers<Dormouse>(
  async (system, scale) => {
    await deploy(system.fleet, "archived");
    const [warmUp, sessions] = [
      await archivedOn(system, scale.of(300), 10 * KB),
      await archivedOn(system, scale.of(100), 100 * KB),
    ];
    await forEach(warmUp, 1, (conversation) => conversation.append());
    const { latenciesMs } = await forEach(sessions, 1, (conversation) => conversation.append());
    return [{ ...latencyFigure("Wake from S3 with 100 KB", {}, latenciesMs), under: TARGET.wakeMs }];
  },
  ["dormouse"],
);

/** Gives what each costs. All but the sampled sessions are only their entries in Redis: see `addStubs`. */
async function fill({ fleet }: Dormouse, count: number): Promise<number> {
  const redis = new Redis(fleet.redis.url);
  try {
    const before = await usedMemory(redis);
    await addStubs(redis, Number(await redis.get(fleetKey("partitions"))), "default.archived", count);
    const bytes = ((await usedMemory(redis)) - before) / count;
    await until(async () => /aof_rewrite_in_progress:0/.test(await redis.info("persistence")), "Redis", PATIENCE_MS);
    return bytes;
  } finally {
    redis.disconnect();
  }
}

/** What is timed, each given its round. */
async function callsOn(system: Dormouse, rounds: number): Promise<Record<string, (round: number) => Promise<unknown>>> {
  const [sampled, fresh] = [await archivedOn(system, rounds, 10 * KB), conversationsOn(system, rounds)];
  const page = async (query: string) => {
    if ((await list(system, `limit=20&${query}`)).length !== 20) throw new Error(`a page of ${query} is short`);
  };
  const somewhere = (round: number) => `prefix=${(round % 16).toString(16)}`;
  return {
    "a task for an archived session": (round) => sampled[round].append(),
    "a task for a new session": (round) => fresh[round].chat(),
    "a task for an awake session": () => fresh[0].chat(),
    "a task by skill": async (round) =>
      completed(
        await system.post("/v1/tasks?wait=30s", {
          skill: "remember",
          input: { messages: [messageAt(round)], keep: 20 },
        }),
      ),
    "a page of a listing": (round) => page(somewhere(round)),
    "a page of archived sessions": (round) => page(`status=archived&${somewhere(round)}`),
    "a page of awake sessions": () => page("status=awake"),
  };
}

/** Two fleets run side by side and take turns, so that whatever else the machine does slows both alike. */
export const millionArchived = onComputers<Dormouse>(
  async (large, scale) => {
    const folder = await mkdtemp(join(cacheDir(), "bench-"));
    const small = await startComputers("bubblewrap", folder, {});
    try {
      const rounds = Math.max(30, scale.of(300));
      const figures: Figure[] = [];
      const calls = [];
      for (const [system, count] of [
        [small, Math.max(scale.of(FEW), LEAST)],
        [large, scale.of(MANY)],
      ] as const) {
        await deploy(system.fleet, "archived");
        const name = `${count.toLocaleString("en-US")} archived sessions, Redis for each`;
        figures.push({ name, value: await fill(system, count), unit: "bytes", targets: {}, under: TARGET.bytes });
      }
      for (const system of [small, large]) calls.push(await callsOn(system, rounds));
      for (const name of Object.keys(calls[0])) {
        const latenciesMs: number[][] = [[], []];
        for (let round = 0; round < rounds; round++) {
          for (const side of round % 2 ? [0, 1] : [1, 0]) {
            const startedAt = performance.now();
            await calls[side][name](round);
            latenciesMs[side].push(performance.now() - startedAt);
          }
        }
        const [few, many] = latenciesMs.map((some) => quantile(some, 0.5));
        const breakdowns = { "p50 ms": { few, many } };
        figures.push({
          name: `Many archived over few, ${name}`,
          value: many / few,
          unit: "times",
          targets: {},
          under: TARGET.ratio,
          breakdowns,
        });
      }
      return figures;
    } finally {
      await small.stop();
      await rm(folder, { recursive: true, force: true });
    }
  },
  ["dormouse"],
);
