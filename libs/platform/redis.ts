import { readFileSync } from "node:fs";
import { Redis } from "ioredis";
import type { Logger } from "pino";
import { DormouseError, messageOf } from "../protocol/errors.ts";
import { FORMAT_VERSION } from "../protocol/subjects.ts";

const WATERMARK_POLL_MS = 200;
/** A server that owes an answer for this long counts as away. TCP alone takes minutes to notice a host that is gone. */
const SILENCE_MS = 5000;
const OLDEST_MAJOR_VERSION = 7;
const REQUIRED_SETTINGS = {
  appendonly: "yes",
  appendfsync: "always",
  "no-appendfsync-on-rewrite": "no",
  "maxmemory-policy": "noeviction",
};
/** Replies that pass when the server has started, synced or failed over. */
const PASSING = /^(?:LOADING|BUSY|READONLY|MASTERDOWN|TRYAGAIN|CLUSTERDOWN|MISCONF)\b/;

export const fleetKey = (name: string): string => `dm${FORMAT_VERSION}:${name}`;

/** What every key of a partition starts with. The braces keep them in one slot of a Redis Cluster. */
export const partitionPrefix = (partition: number): string => fleetKey(`{${partition}}:`);

/** Waits for the server, and refuses one whose settings could lose what was accepted. */
export async function connectRedis(url: string, log: Logger): Promise<Redis> {
  // Nothing is queued or sent again behind a caller's back: callers retry, and know what is safe to.
  const redis = new Redis(url, {
    protocol: 2,
    enableOfflineQueue: false,
    autoResendUnfulfilledCommands: false,
    maxRetriesPerRequest: 0,
    retryStrategy: () => 100,
    maxLoadingRetryTime: 100,
    socketTimeout: SILENCE_MS,
  });
  const { host } = new URL(url);
  let up = true;
  await new Promise<void>((resolve, reject) => {
    redis.on("ready", () => {
      if (!up) log.warn({ host }, "Redis is reachable");
      up = true;
      resolve();
    });
    redis.on("error", (error) => {
      if (/^(?:WRONGPASS|NOAUTH)/.test(error.message)) {
        reject(new DormouseError("invalid_config", `Redis at ${host} refused the password in redisUrl`));
      }
      if (up) log.warn({ host, reason: error.message }, "waiting for Redis");
      up = false;
    });
  });
  await checkSettings(redis).catch((error) => {
    redis.disconnect();
    throw error;
  });
  return redis;
}

const infoField = (info: string, name: string): number =>
  Number.parseInt(new RegExp(`^${name}:(\\d+)`, "m").exec(info)?.[1] ?? "0", 10);

async function checkSettings(redis: Redis): Promise<void> {
  const version = infoField(await redis.info("server"), "redis_version");
  if (version < OLDEST_MAJOR_VERSION) {
    throw new DormouseError(
      "invalid_config",
      `Redis is version ${version}: Dormouse needs ${OLDEST_MAJOR_VERSION} or later`,
    );
  }
  for (const [name, wanted] of Object.entries(REQUIRED_SETTINGS)) {
    const [, actual] = (await redis.config("GET", name).catch((cause) => {
      throw new DormouseError("invalid_config", `cannot check Redis's ${name} (${messageOf(cause)}): allow CONFIG GET`);
    })) as string[];
    if (actual === wanted) continue;
    const message = `Redis has "${name} ${actual}", which can lose accepted tasks: set "${name} ${wanted}"`;
    throw new DormouseError("invalid_config", message);
  }
}

/** Tells a server that is away, which is worth a retry, from a command that is wrong. */
export function rethrowRedisError(error: Error): never {
  if (error.name === "ReplyError" && !PASSING.test(error.message)) throw error;
  throw new DormouseError("unavailable", "Redis is unreachable", { cause: error });
}

export type Script = <Reply>(key: string, ...args: (string | number | Buffer)[]) => Promise<Reply>;

/**
 * Joins Lua files into a script, whose string replies come as Buffers. It may write to a full Redis:
 * new work is refused at the watermark, and finishing, leasing and deleting must go on past it.
 */
export function defineScript(redis: Redis, ...files: URL[]): Script {
  const name = files.map(({ pathname }) => pathname).join();
  const lua = ["#!lua flags=allow-oom", ...files.map((file) => readFileSync(file, "utf8"))].join("\n");
  redis.defineCommand(name, { lua, numberOfKeys: 1 });
  const run = (redis as unknown as Record<string, (args: unknown[]) => Promise<never>>)[`${name}Buffer`];
  return (key, ...args) => (run as NonNullable<typeof run>).call(redis, [key, ...args]).catch(rethrowRedisError);
}

/** Gives a function that says whether Redis's memory is past the watermark. */
export async function watchWatermark(redis: Redis, watermark: number): Promise<() => boolean> {
  let full = false;
  let polling = false;
  const poll = async (): Promise<void> => {
    if (polling) return;
    polling = true;
    const info = await redis.info("memory").catch(() => undefined);
    polling = false;
    if (info === undefined) return;
    const limit = infoField(info, "maxmemory");
    full = limit > 0 && infoField(info, "used_memory") >= limit * watermark;
  };
  await poll();
  setInterval(poll, WATERMARK_POLL_MS).unref();
  return () => full;
}
