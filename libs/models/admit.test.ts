import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Redis } from "ioredis";
import { pino } from "pino";
import { beforeAll, expect, test } from "vitest";
import { startRedis } from "../local/servers.ts";
import { connectRedis, defineScript, type Script } from "../platform/redis.ts";

let redis: Redis;
let admit: Script;

beforeAll(async () => {
  const dir = await mkdtemp(join(tmpdir(), "dormouse-admit-"));
  const server = await startRedis({ dir });
  redis = await connectRedis(server.url, pino({ level: "silent" }));
  admit = defineScript(redis, new URL("../../services/state-store/lua/admit.lua", import.meta.url));
  return async () => {
    redis.disconnect();
    await server.child.stop();
    await rm(dir, { recursive: true });
  };
});

/** The bucket refills while the test runs, so waits are compared in whole minutes. */
const minutes = (ms) => ms && Math.ceil(ms / 60_000);

test("a full bucket admits a minute's worth at once, and the rest queue", async () => {
  const waits = await Promise.all(Array.from({ length: 9 }, () => admit("burst", 7, 1, 0)));
  expect(waits).toEqual([0, 0, 0, 0, 0, 0, 0, null, null]);
  const queued = await Promise.all([1, 2, 3].map(() => admit("queue", 1, 1, 600_000)));
  expect(queued.map(minutes)).toEqual([0, 1, 2]);
});

test("a refusal reserves nothing, and a refund makes room but no credit", async () => {
  await admit("refund", 1, 1, 0);
  const before = await redis.get("refund");
  expect([await admit("refund", 1, 1, 0), await redis.get("refund")]).toEqual([null, before]);
  expect([await admit("refund", 1, -100, 0), await redis.exists("refund")]).toEqual([0, 0]);
  expect([await admit("refund", 1, 1, 0), await admit("refund", 1, 1, 0)]).toEqual([0, null]);
});

test("a cost larger than the bucket passes, and is paid for before the key expires", async () => {
  expect(await admit("large", 100, 500, 0)).toBe(0);
  expect(minutes(await redis.pttl("large"))).toBe(5);
  expect(minutes(await admit("large", 100, 100, 600_000))).toBe(5);
});

test("a bucket refills", async () => {
  await admit("refill", 60_000, 60_000, 0);
  await expect.poll(() => admit("refill", 60_000, 50, 0), { timeout: 30_000 }).toBe(0);
});
