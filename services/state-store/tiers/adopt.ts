import { setTimeout as sleep } from "node:timers/promises";
import { fleetKey, rethrowRedisError } from "../../../libs/platform/redis.ts";
import { listIn } from "../../../libs/session/replay.ts";
import type { Scripts } from "../scripts.ts";

const KEYS_AT_ONCE = 500;
const REST_MS = 10;
const SESSION_KEY = /^[^{]*\{(\d+)\}:session:(.*)$/;

/** Finds the sessions and tombstones that are in no queue, because a release without tiers let them go. */
export async function adoptAll(scripts: Scripts, signal?: AbortSignal): Promise<void> {
  for (let cursor = "0"; ; await sleep(REST_MS, undefined, { signal })) {
    const [next, keys] = await scripts.redis
      .scan(cursor, "MATCH", fleetKey("{*}:session:*"), "COUNT", KEYS_AT_ONCE, "TYPE", "hash")
      .catch(rethrowRedisError);
    const found = new Map<number, string[]>();
    for (const match of keys.map((key) => SESSION_KEY.exec(key)))
      if (match) listIn(found, Number(match[1])).push(match[2] as string);
    await Promise.all(
      [...found].map(([partition, addresses]) => scripts.onPartition("adopt", partition, ...addresses)),
    );
    if (next === "0") return;
    cursor = next;
  }
}
