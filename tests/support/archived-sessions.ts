import { randomUUID } from "node:crypto";
import { defineScript, partitionPrefix } from "../../libs/platform/redis.ts";
import { partitionOf } from "../../libs/protocol/address.ts";

const AT_ONCE = 4000;
const FILES = [
  "../../services/state-store/lua/keys.lua",
  "../../services/state-store/lua/stubs.lua",
  "shelve-many.lua",
];

export const usedMemory = async (redis) => Number(/^used_memory:(\d+)/m.exec(await redis.info("memory"))[1]);

/**
 * Gives Redis the stubs of archived sessions with UUIDs for ids, through the function that the archiver's swap calls.
 * They have no objects, so they can be listed but not woken. Each has had 300 wakes and 70,000 records.
 */
export async function addStubs(redis, partitions, agentPath, count) {
  const shelve = defineScript(redis, ...FILES.map((file) => new URL(file, import.meta.url)));
  const now = String(Date.now());
  const meta = { created: now, updated: now, epoch: 300, head: 70_000, root: "no-root_", rootSize: 100_000 };
  for (let left = count; left > 0; left -= AT_ONCE) {
    const byPartition = Array.from({ length: partitions }, () => []);
    for (let made = 0; made < Math.min(left, AT_ONCE); made++) {
      const address = `${agentPath}.${Buffer.from(randomUUID()).toString("base64url")}`;
      byPartition[partitionOf(address, partitions)].push(address);
    }
    await Promise.all(
      byPartition.map((some, partition) => shelve(partitionPrefix(partition), JSON.stringify(meta), ...some)),
    );
  }
}
