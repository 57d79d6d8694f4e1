import { randomBytes } from "node:crypto";
import { mkdir, writeFile } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { resolve } from "node:path";
import { ensureProgram } from "./programs.ts";
import { type Launched, launchServer } from "./servers-launch.ts";

interface ServerOptions {
  /** Holds its data and settings. */
  dir: string;
  onLine?: (line: string) => void;
}

export interface LocalServer extends Launched {
  /** With its password. */
  url: string;
}

const CORES_PER_NATS_THREAD = 4;
const NATS_USER = "dormouse";

const newPassword = (): string => randomBytes(24).toString("hex");

// Passwords go in this file, since anyone can read a command line. Paths go on the command line, which needs no quoting.
async function writeSettings(dir: string, name: string, lines: string[]): Promise<string> {
  await mkdir(dir, { recursive: true, mode: 0o700 });
  const file = resolve(dir, name);
  await writeFile(file, `${lines.join("\n")}\n`, { mode: 0o600 });
  return file;
}

/** A private NATS server with JetStream, which maps submitted tasks to their partition's subject. */
export async function startNats({
  dir,
  partitions,
  onLine,
}: ServerOptions & { partitions: number }): Promise<LocalServer> {
  const password = newPassword();
  const partitioned = `dormouse.tasks.{{partition(${partitions},1,2,3)}}.{{wildcard(1)}}.{{wildcard(2)}}.{{wildcard(3)}}`;
  const { path, env } = await ensureProgram("nats-server", onLine);
  // It shares the machine with the whole fleet, and Go's idle threads spin.
  const threads = Math.ceil(availableParallelism() / CORES_PER_NATS_THREAD);
  const { port, ...server } = await launchServer({
    name: "nats-server",
    program: { path, env: { ...env, GOMAXPROCS: String(threads) } },
    readyLine: /Server is ready/,
    onLine,
    async configure(port) {
      const settings = await writeSettings(dir, "nats.conf", [
        `listen: "127.0.0.1:${port}"`,
        `authorization { user: "${NATS_USER}", password: "${password}" }`,
        `mappings { "dormouse.submit.*.*.*": "${partitioned}" }`,
      ]);
      return ["--config", settings, "--jetstream", "--store_dir", resolve(dir)];
    },
  });
  return { ...server, url: `nats://${NATS_USER}:${password}@127.0.0.1:${port}` };
}

/** A private Redis server that syncs every write before it answers and never evicts. */
export async function startRedis({ dir, onLine }: ServerOptions): Promise<LocalServer> {
  const password = newPassword();
  const { port, ...server } = await launchServer({
    name: "redis-server",
    program: await ensureProgram("redis-server", onLine),
    readyLine: /Ready to accept connections/,
    onLine,
    async configure(port) {
      const settings = await writeSettings(dir, "redis.conf", [
        "bind 127.0.0.1",
        `port ${port}`,
        `requirepass ${password}`,
        "appendonly yes",
        "appendfsync always",
        "maxmemory-policy noeviction",
        'save ""',
        // A rewrite of the append-only file competes with turns for CPU, so it is made rarer and cheaper.
        "rdbcompression no",
        "auto-aof-rewrite-min-size 256mb",
      ]);
      return [settings, "--dir", resolve(dir)];
    },
  });
  return { ...server, url: `redis://:${password}@127.0.0.1:${port}` };
}
