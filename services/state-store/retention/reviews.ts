import { partitionPrefix, rethrowRedisError } from "../../../libs/platform/redis.ts";
import { NEVER, type Timing } from "../../../libs/policy/retention.ts";
import { partitionOf } from "../../../libs/protocol/address.ts";
import type { Parts } from "../parts.ts";
import type { Scripts } from "../scripts.ts";

/** The subject is the fleet, an agent's path, or a session's address for the last two. */
export type Kind = "agents" | "sessions" | "idleness" | "files";

export interface Review {
  subject: string;
  kind: Kind;
  /** When it began, by Redis's clock. */
  now: number;
}

export interface Reviewer extends Parts {
  timing: Timing;
  /** Gives way to other work. Rejects once the state-store is stopping. */
  pace(): Promise<void>;
}

/** Gives when the subject is next due. It may be cut off, or run twice at once. */
export type Reviewing = (reviewer: Reviewer, subject: string) => Promise<number>;

/** A key in the subject's partition. */
export const keyBeside = ({ partitions }: Scripts, subject: string, name: string): string =>
  partitionPrefix(partitionOf(subject, partitions)) + name;

/** `NX` leaves one that is queued already alone, and `LT` brings it forward. */
export async function queueReview(
  scripts: Scripts,
  subject: string,
  kind: Kind,
  at: number,
  mode: "NX" | "LT",
): Promise<void> {
  if (at === NEVER) return;
  const key = keyBeside(scripts, subject, "reviews");
  await scripts.redis.call("ZADD", key, mode, at, `${subject} ${kind}`).catch(rethrowRedisError);
}

export async function claimReview(scripts: Scripts, partition: number, forMs: number): Promise<Review | undefined> {
  const claim = await scripts.onPartition<[Buffer, number] | null>("claim-review", partition, forMs);
  if (!claim) return undefined;
  const [subject, kind] = String(claim[0]).split(" ") as [string, Kind];
  return { subject, kind, now: claim[1] };
}

export const finishReview = (scripts: Scripts, { subject, kind, now }: Review, againAt: number): Promise<void> =>
  scripts.onOwner("finish-review", subject, kind, now, againAt === NEVER ? "" : againAt);
