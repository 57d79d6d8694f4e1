/** A fleet's Redis keys, as commands that any Redis 7 or later takes, and its objects. Text has a character for each byte. */

import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { brotliCompressSync, brotliDecompressSync } from "node:zlib";
import { Redis } from "ioredis";
import { startRedis } from "../../libs/local/servers.ts";

export const FLEETS = join(import.meta.dirname, "fleets");

/** What the stored fleets were made with. */
export const SETTINGS = {
  DORMOUSE_PARTITIONS: "4",
  DORMOUSE_SECRETS_KEY: "the-key-of-the-stored-fleets-which-guards-nothing",
};

const textOf = (value) => (Buffer.isBuffer(value) ? value.toString("latin1") : value);
const bytesOf = (text) => Buffer.from(text, "latin1");

export const writeCompressed = (path, bytes) => writeFile(path, brotliCompressSync(bytes));
export const readCompressed = async (path) => brotliDecompressSync(await readFile(path));

async function commandsFor(redis, key) {
  const call = (...words) => redis.callBuffer(...words);
  const pairs = (list) => Array.from({ length: list.length / 2 }, (_, index) => list.slice(2 * index, 2 * index + 2));
  const readers = {
    string: async () => [["SET", key, await call("GET", key)]],
    hash: async () => [["HSET", key, ...(await call("EVAL", "return redis.call('HGETALL', KEYS[1])", 1, key))]],
    set: async () => [["SADD", key, ...(await call("SMEMBERS", key))]],
    zset: async () =>
      pairs(await call("ZRANGE", key, 0, -1, "WITHSCORES")).map(([it, score]) => ["ZADD", key, score, it]),
    stream: async () => (await call("XRANGE", key, "-", "+")).map(([id, fields]) => ["XADD", key, id, ...fields]),
    none: async () => [],
  };
  const commands = await readers[await redis.type(key)]();
  const left = await redis.pttl(key);
  return left > 0 ? [...commands, ["PEXPIRE", key, String(left)]] : commands;
}

/** Of a fleet whose services have stopped. */
export async function saveFleet(redisUrl, storage, path) {
  const redis = new Redis(redisUrl, { protocol: 2 });
  const commands = [];
  for (const key of (await redis.keys("*")).sort()) commands.push(...(await commandsFor(redis, key)));
  redis.disconnect();
  const objects = {};
  for (const entry of await readdir(storage, { recursive: true, withFileTypes: true })) {
    const file = join(entry.parentPath, entry.name);
    if (entry.isFile()) objects[relative(storage, file)] = await readFile(file, "latin1");
  }
  await writeCompressed(path, JSON.stringify({ commands: commands.map((words) => words.map(textOf)), objects }));
}

/** Makes the data folder of a local fleet. */
export async function restoreFleet(path, dataDir) {
  const { commands, objects } = JSON.parse(String(await readCompressed(path)));
  const server = await startRedis({ dir: join(dataDir, "redis") });
  const redis = new Redis(server.url, { protocol: 2 });
  try {
    await Promise.all(commands.map(([name, ...words]) => redis.call(name, ...words.map(bytesOf))));
  } finally {
    redis.disconnect();
    await server.child.stop();
  }
  for (const [key, text] of Object.entries(objects)) {
    const file = join(dataDir, "storage", key);
    await mkdir(dirname(file), { recursive: true });
    await writeFile(file, text, "latin1");
  }
}
