import { everyAgent } from "../../../libs/journal/every-agent.ts";
import { decided } from "../../../libs/platform/decisions.ts";
import { rethrowRedisError } from "../../../libs/platform/redis.ts";
import { deletesAnything, NEVER, reviewsFor } from "../../../libs/policy/retention.ts";
import { type Address, addressOf, partsOf } from "../../../libs/protocol/address.ts";
import { digestOf } from "../../../libs/protocol/task-key.ts";
import { reviewFiles } from "./files.ts";
import { haveSchedules, reviewIdleness } from "./idleness.ts";
import { keyBeside, queueReview, type Reviewer, type Reviewing } from "./reviews.ts";

const PAGE = 200;

export const SESSION_REVIEWS = { idleness: reviewIdleness, files: reviewFiles };

/** Stored after each page, so that any state-store can go on from there. */
interface Walk {
  /** A digest. Under other rules every session is looked at anew. */
  rules: string;
  /** When the last whole walk began, or 0. */
  since: number;
  startedAt?: number;
  after?: string;
  sessions: number;
  reviewed: number;
}

/** Queues a walk for each agent that has a retention. */
export const reviewAgents: Reviewing = async ({ store, scripts, timing, pace }) => {
  for await (const { tenant, manifest } of everyAgent(store)) {
    if (deletesAnything(manifest)) await queueReview(scripts, `${tenant}.${manifest.name}`, "sessions", 0, "NX");
    await pace();
  }
  return timing.now + timing.everyMs;
};

/** One that fails is queued, so that it holds up no other. */
async function reviewOne(reviewer: Reviewer, address: Address, kind: keyof typeof SESSION_REVIEWS): Promise<void> {
  const { scripts, timing } = reviewer;
  const againAt = await SESSION_REVIEWS[kind](reviewer, address).catch(() => timing.now);
  await queueReview(scripts, address, kind, againAt, "LT");
  await reviewer.pace();
}

/** Takes the walk over an agent's sessions one page further. It reads only those that have changed or fallen due. */
export const reviewSessions: Reviewing = async (reviewer, agentPath) => {
  const { store, scripts, timing, config } = reviewer;
  const { redis } = scripts;
  const key = keyBeside(scripts, agentPath, "walks");
  const { manifest } = (await store.getAgent({ agentPath })) ?? {};
  if (!manifest || !deletesAnything(manifest)) {
    await redis.hdel(key, agentPath).catch(rethrowRedisError);
    return NEVER;
  }
  const save = (walk: Walk) => redis.hset(key, agentPath, JSON.stringify(walk)).catch(rethrowRedisError);
  const fresh = { rules: digestOf(JSON.stringify([manifest.retention, manifest.keepAwake])), sessions: 0, reviewed: 0 };
  const stored: Walk | null = JSON.parse((await redis.hget(key, agentPath).catch(rethrowRedisError)) ?? "null");
  const walk: Walk = stored?.rules === fresh.rules ? stored : { ...fresh, since: 0 };
  walk.startedAt ??= timing.now;

  const { tenant, agent } = partsOf(agentPath);
  const page = await store.listSessions({ agentPath, prefix: "", after: walk.after, limit: PAGE });
  // The limit may have been lowered since a session was made.
  const limits = { ...config.limits, sessionIdBytes: NEVER };
  const addresses = page.map(({ sessionId }) => addressOf({ tenant, agent, sessionId }, limits));
  const scheduled = await haveSchedules(scripts, addresses);
  for (const [index, { sessionId, info }] of page.entries()) {
    if (!info) continue;
    const address = addresses[index] as Address;
    const session = { ...info, sessionId, hasSchedule: scheduled.has(address) };
    const { idleness, files } = reviewsFor(manifest, session, walk.since, timing);
    if (idleness) await reviewOne(reviewer, address, "idleness");
    if (files) await reviewOne(reviewer, address, "files");
    walk.sessions++;
    if (idleness || files) walk.reviewed++;
  }
  walk.after = page[PAGE - 1]?.sessionId;
  if (walk.after !== undefined) return save(walk).then(() => timing.now);

  await save({ ...fresh, since: walk.startedAt });
  const { sessions, reviewed } = walk;
  decided(reviewer, { type: "agent.reviewed", reason: "retention", tenant, agent, sessions, reviewed });
  return timing.now + timing.everyMs;
};
