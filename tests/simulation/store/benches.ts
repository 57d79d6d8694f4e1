/** An empty store of each kind, with the same few handles on what lies outside `JournalStore`. */

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pino } from "pino";
import { afterAll, beforeAll } from "vitest";
import { startRedis } from "../../../libs/local/servers.ts";
import { connectRedis, partitionPrefix } from "../../../libs/platform/redis.ts";
import { partitionOf } from "../../../libs/protocol/address.ts";
import { catalogue } from "../../../services/state-store/catalogue.ts";
import { folderStorage } from "../../../services/state-store/folder-storage.ts";
import { claimMerge, merge } from "../../../services/state-store/merge.ts";
import { metering } from "../../../services/state-store/metering.ts";
import { redisBlobs } from "../../../services/state-store/redis-blobs.ts";
import { redisJournal } from "../../../services/state-store/redis-journal.ts";
import { Scripts } from "../../../services/state-store/scripts.ts";
import { Archives } from "../../../services/state-store/tiers/archives.ts";
import { claimMove } from "../../../services/state-store/tiers/claim.ts";
import { move } from "../../../services/state-store/tiers/move.ts";
import { Objects } from "../../../services/state-store/tiers/objects.ts";
import { ModelStore } from "./model.ts";

export function modelBench(partitions = 1) {
  const store = new ModelStore(partitions);
  return {
    store,
    erase: (address) => store.erase({ address }),
    tenantTokens: (tenant) => store.tenantTokens({ tenant }),
    /** No answer may depend on how entries are stored, so the model has nothing to do. */
    mergeAll() {},
    archiveAll() {},
    putChunk() {},
    setWakeAt: (address, wakeAt) => void Object.assign(store.sessions.get(address), { wakeAt }),
    setLease: (partition, epoch) => void store.leases.set(partition, epoch),
    /** Gives a function that promotes a replica which has heard nothing since. */
    replicate() {
      const copy = structuredClone(store.sessions);
      return () => {
        store.sessions = copy;
      };
    },
  };
}

/** Runs a Redis for the length of the test file. */
export function redisBenches() {
  const dir = mkdtempSync(join(tmpdir(), "dormouse-store-"));
  const running = {};
  beforeAll(async () => {
    running.server = await startRedis({ dir });
    running.redis = await connectRedis(running.server.url, pino({ level: "silent" }));
  });
  afterAll(async () => {
    running.redis?.disconnect();
    await running.server?.child.stop();
    rmSync(dir, { recursive: true });
  });

  return async (partitions = 1) => {
    const { redis } = running;
    await redis.flushall();
    const scripts = new Scripts(redis, partitions);
    const storage = folderStorage(mkdtempSync(join(dir, "objects-")));
    const objects = new Objects(storage);
    const moves = [];
    const archives = new Archives(scripts, objects, (...move) => moves.push(move));
    const blobs = redisBlobs(scripts, () => false, archives);
    const sessions = catalogue(scripts, archives);
    /** Does each session's next move without waiting for its time. */
    const moveAll = async () => {
      for (let partition = 0; partition < partitions; partition++) {
        const key = `${partitionPrefix(partition)}moves`;
        for (const address of await redis.zrange(key, 0, "-1")) {
          await redis.zadd(key, 0, address);
          const claimed = await claimMove(scripts, address);
          if (claimed) await move(scripts, objects, claimed);
        }
      }
    };
    /** Queues every hibernated session for the archive, as if the outbox had been cleared. */
    const pickAll = async ({ keepOutbox = false } = {}) => {
      for (let partition = 0; partition < partitions; partition++) {
        if (!keepOutbox) await redis.del(`${partitionPrefix(partition)}outbox`);
        for (const agent of await redis.zrange(`${partitionPrefix(partition)}idlers`, 0, "-1"))
          await scripts.onPartition("pick-idle", partition, agent, "+inf", -1, "idle");
      }
    };
    /** Claims a merge without waiting for its time, and as if the outbox had been cleared. */
    const claim = async (partition = 0, { keepOutbox = false } = {}) => {
      if (!keepOutbox) await redis.del(`${partitionPrefix(partition)}outbox`);
      const key = `${partitionPrefix(partition)}merges`;
      for (const address of await redis.zrange(key, 0, "-1")) await redis.zadd(key, 0, address);
      return claimMerge(scripts, partition);
    };
    return {
      ...running,
      claim,
      storage,
      objects,
      sessions,
      moves,
      moveAll,
      pickAll,
      blobs,
      putChunk: (chunk) => blobs.putChunk(chunk),
      archiveAll: (options?) => pickAll(options).then(moveAll),
      async mergeAll() {
        for (let partition = 0; partition < partitions; partition++) {
          for (let next = await claim(partition); next; next = await claim(partition)) await merge(scripts, next);
        }
      },
      tenantTokens: (tenant) => metering(scripts).tenantTokens({ tenant }),
      scripts,
      store: redisJournal(scripts, archives, () => {}),
      erase: (address) =>
        sessions.erase({ address }).then(
          (info) => (info ? "erased" : "absent"),
          (error) => (error.code === "session_busy" ? "busy" : Promise.reject(error)),
        ),
      setWakeAt: (address, at) => redis.zadd(`${partitionPrefix(partitionOf(address, partitions))}timers`, at, address),
      setLease: async (partition, epoch) => void (await redis.hset(`${partitionPrefix(partition)}lease`, { epoch })),
      async replicate() {
        const dumps = await Promise.all((await redis.keys("*")).map(async (key) => [key, await redis.dumpBuffer(key)]));
        return async () => {
          await redis.flushall();
          await Promise.all(dumps.map(([key, dump]) => redis.restore(key, 0, dump)));
        };
      },
    };
  };
}

/** The same store, which archives whatever it can before each call. */
export function archiving(bench) {
  let last = Promise.resolve();
  const afterArchiving =
    (call) =>
    async (...args) => {
      const answer = last.then(() => bench.archiveAll()).then(() => call(...args));
      last = answer.catch(() => {});
      return answer;
    };
  const store = Object.fromEntries(Object.entries(bench.store).map(([name, call]) => [name, afterArchiving(call)]));
  return { ...bench, store, erase: afterArchiving(bench.erase) };
}
