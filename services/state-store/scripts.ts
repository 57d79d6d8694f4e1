import type { Redis } from "ioredis";
import { defineScript, partitionPrefix, type Script } from "../../libs/platform/redis.ts";
import { partitionOf } from "../../libs/protocol/address.ts";

type Argument = string | number | Buffer;

/** Every turn pays for each function that comes before the commit's script, so that gets only those it needs. */
const filesOf = (name: string): URL[] =>
  (name === "commit" ? ["keys", name] : ["keys", "stubs", "reading", name]).map(
    (part) => new URL(`lua/${part}.lua`, import.meta.url),
  );

/** Bytes as ioredis wants them: it would send any other view as text. */
export const asBuffer = (bytes: Uint8Array): Buffer => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);

/** The state-store's Lua scripts, each named after its file, and which partition each runs on. */
export class Scripts {
  readonly redis: Redis;
  readonly partitions: number;
  readonly #scripts = new Map<string, Script>();
  #corked = false;

  constructor(redis: Redis, partitions: number) {
    this.redis = redis;
    this.partitions = partitions;
  }

  run<Reply>(name: string, prefix: string, ...args: Argument[]): Promise<Reply> {
    this.#cork();
    if (!this.#scripts.has(name)) this.#scripts.set(name, defineScript(this.redis, ...filesOf(name)));
    return (this.#scripts.get(name) as Script)(prefix, ...args);
  }

  onPartition<Reply>(name: string, partition: number, ...args: Argument[]): Promise<Reply> {
    return this.run(name, partitionPrefix(partition), ...args);
  }

  /** `owner` is the script's first argument. */
  onOwner<Reply>(name: string, owner: string, ...args: Argument[]): Promise<Reply> {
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
