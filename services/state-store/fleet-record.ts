import type { Redis } from "ioredis";
import { fleetKey } from "../../libs/platform/redis.ts";
import { DormouseError } from "../../libs/protocol/errors.ts";

/** The first state-store to start fixes the partition count: with another, sessions would be looked for in the wrong place. */
export async function fixPartitions(redis: Redis, partitions: number): Promise<void> {
  const key = fleetKey("partitions");
  const fixed = Number((await redis.get(key)) ?? (await redis.set(key, partitions, "NX", "GET")) ?? partitions);
  if (fixed === partitions) return;
  throw new DormouseError(
    "invalid_config",
    `partitions is ${partitions}, but this fleet was made with ${fixed}: set it to ${fixed}`,
  );
}
