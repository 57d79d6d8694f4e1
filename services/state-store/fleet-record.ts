import { randomUUID } from "node:crypto";
import type { Redis } from "ioredis";
import { isUnavailable } from "../../libs/bus/retry.ts";
import { fleetKey } from "../../libs/platform/redis.ts";
import type { ServiceContext } from "../../libs/platform/service.ts";
import { DormouseError, messageOf } from "../../libs/protocol/errors.ts";
import { FORMAT_VERSION } from "../../libs/protocol/subjects.ts";
import { digestOf } from "../../libs/protocol/task-key.ts";
import type { ObjectStorage } from "./object-storage.ts";

const OWNER_KEY = `v${FORMAT_VERSION}/fleet`;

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

/** A fleet collects the objects that its Redis does not name, so it must never share them with another. */
async function claim(redis: Redis, storage: ObjectStorage): Promise<void> {
  const fresh = randomUUID();
  const id = (await redis.set(fleetKey("id"), fresh, "NX", "GET")) ?? fresh;
  const owner = await storage.read(OWNER_KEY, 0, id.length);
  if (!owner) return storage.put(OWNER_KEY, Buffer.from(id));
  if (String(owner) === id) return;
  throw new DormouseError(
    "invalid_config",
    `the storage belongs to a fleet with another Redis: check redisUrl, or give this fleet its own bucket. If that fleet is gone for good, remove the object ${OWNER_KEY}`,
  );
}

/** Settings that have worked before may fail now: hot sessions must carry on while S3 is away. */
export async function claimStorage(
  redis: Redis,
  storage: ObjectStorage,
  { config, log }: ServiceContext,
): Promise<void> {
  const key = fleetKey("storage");
  const settings = digestOf(JSON.stringify({ ...config.storage, secretKey: undefined }));
  try {
    await claim(redis, storage);
    await redis.set(key, settings);
  } catch (error) {
    if (!isUnavailable(error) || (await redis.get(key)) !== settings) throw error;
    log.warn({ reason: messageOf(error) }, "starting without the storage");
  }
}
