import type { Redis } from "ioredis";
import { defineScript, partitionPrefix, type Script } from "../../libs/platform/redis.ts";
import { partitionOf } from "../../libs/protocol/address.ts";

const NAMES = [
  "lock",
  "commit",
  "read",
  "look-up",
  "claim-merge",
  "swap-segment",
  "swap-snapshot",
  "describe",
  "list",
  "erase",
  "origin",
  "claim-erasures",
  "finish-erasure",
  "survey",
  "evict",
  "put-chunk",
  "get-chunk",
  "drop-upload",
  "outbox",
  "tokens",
  "register",
] as const;

export type ScriptName = (typeof NAMES)[number];
type Argument = string | number | Buffer;

const fileOf = (name: string): URL => new URL(`lua/${name}.lua`, import.meta.url);

/** Bytes as ioredis wants them: it would send any other view as text. */
export const asBuffer = (bytes: Uint8Array): Buffer => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);

/** The state-store's Lua scripts, and which partition each runs on. */
export class Scripts {
  readonly redis: Redis;
  readonly partitions: number;
  readonly #scripts: Record<ScriptName, Script>;
  #corked = false;

  constructor(redis: Redis, partitions: number) {
    this.redis = redis;
    this.partitions = partitions;
    const scripts = NAMES.map((name) => [name, defineScript(redis, fileOf("keys"), fileOf(name))]);
    this.#scripts = Object.fromEntries(scripts);
  }

  run<Reply>(name: ScriptName, prefix: string, ...args: Argument[]): Promise<Reply> {
    this.#cork();
    return this.#scripts[name](prefix, ...args);
  }

  onPartition<Reply>(name: ScriptName, partition: number, ...args: Argument[]): Promise<Reply> {
    return this.run(name, partitionPrefix(partition), ...args);
  }

  /** `owner` is the script's first argument. */
  onOwner<Reply>(name: ScriptName, owner: string, ...args: Argument[]): Promise<Reply> {
    return this.onPartition(name, partitionOf(owner, this.partitions), owner, ...args);
  }

  /** Scripts that reach Redis in one read share one fsync. */
  #cork(): void {
    if (this.#corked) return;
    const { stream } = this.redis;
    this.#corked = true;
    stream.cork();
    process.nextTick(() => {
      this.#corked = false;
      stream.uncork();
    });
  }
}
