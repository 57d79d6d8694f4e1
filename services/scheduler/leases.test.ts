import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Redis } from "ioredis";
import { pino } from "pino";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { type LocalServer, startRedis } from "../../libs/local/servers.ts";
import { connectRedis } from "../../libs/platform/redis.ts";
import { until } from "../../tests/support/fleet.ts";
import { Leases } from "./leases.ts";

const log = pino({ level: "silent" });
let dir: string;
let server: LocalServer;
let redis: Redis;
beforeAll(async () => {
  dir = await mkdtemp(join(tmpdir(), "dormouse-leases-"));
  server = await startRedis({ dir });
  redis = await connectRedis(server.url, log);
});
afterAll(async () => {
  redis?.disconnect();
  await server?.child.stop();
  await rm(dir, { recursive: true, force: true });
});

async function startLeases(scheduler, isFit = () => true) {
  const epochs = [];
  const onChange = (_, epoch) => epochs.push(epoch);
  const leases = new Leases({ redis, scheduler, partitions: 1, log, isFit, onChange });
  onTestFinished(() => leases.stop());
  await leases.start();
  return { leases, epochs };
}

test("a lease that was let go without Redis hearing of it comes back under a new epoch", async () => {
  let fit = true;
  const { epochs } = await startLeases("a", () => fit);
  await redis.acl("SETUSER", "default", "-hset");
  fit = false;
  await until(() => epochs.length === 2);
  await redis.acl("SETUSER", "default", "+hset");
  fit = true;
  await until(() => epochs.length === 3);
  expect(epochs[1]).toBe(0);
  expect(epochs[2]).toBeGreaterThan(epochs[0]);
});

test("a scheduler stopped in the middle of a round leaves its lease to the next at once", async () => {
  let onRound = () => {};
  const first = await startLeases("a", () => {
    onRound();
    return true;
  });
  await new Promise((resolve) => {
    onRound = () => resolve(first.leases.stop());
  });
  const second = await startLeases("b");
  expect(first.epochs.at(-1)).toBe(0);
  expect(second.epochs[0]).toBeGreaterThan(first.epochs[0]);
});
