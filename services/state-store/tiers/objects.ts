import { crc32 } from "node:zlib";
import { LRUCache } from "lru-cache";
import { retry, within } from "../../../libs/bus/retry.ts";
import { decode, encode } from "../../../libs/protocol/codec.ts";
import { DormouseError, messageOf } from "../../../libs/protocol/errors.ts";
import { CHUNK_BYTES } from "../../../libs/protocol/payload.ts";
import type { PackOwner } from "../../../libs/protocol/workspace.ts";
import { Allowance } from "../../../libs/transfer/allowance.ts";
import type { ObjectStorage } from "../object-storage.ts";
import { sessionPrefix } from "../pack-store.ts";
import type { ObjectRef, Place, Root } from "./format.ts";

const CHECKSUM_BYTES = 4;
const MAX_BYTES_IN_FLIGHT = 64 * 1024 * 1024;
/** Enough for the calls that make up one read of a session. */
const CACHE = { maxSize: 16 * 1024 * 1024, ttl: 5000, ttlAutopurge: true };
/** Object storage that owes an answer for this long counts as away. */
const SILENCE_MS = 3000;
/** One reset connection or "slow down" must not refuse a session's tasks. */
const RETRY_MS = 1000;

export class StorageAway extends DormouseError {
  constructor(cause: unknown) {
    super("unavailable", `the session's archive cannot be reached (${messageOf(cause)})`, { cause });
  }
}

const broken = (key: string, problem: string): DormouseError =>
  new DormouseError("internal", `the archive's object ${key} is ${problem}`);

/** Archives' objects, each followed by its CRC-32. */
export class Objects {
  readonly storage: ObjectStorage;
  readonly #allowance = new Allowance("state-store", MAX_BYTES_IN_FLIGHT);
  readonly #cache = new LRUCache<string, Promise<unknown>>(CACHE);
  #reading = 0;
  #waitingSince = 0;

  constructor(storage: ObjectStorage) {
    this.storage = storage;
  }

  get isSilent(): boolean {
    return this.#reading > 0 && performance.now() - this.#waitingSince > SILENCE_MS;
  }

  async putBytes(owner: PackOwner, name: string, bytes: Uint8Array): Promise<ObjectRef> {
    const checksum = Buffer.allocUnsafe(CHECKSUM_BYTES);
    checksum.writeUInt32BE(crc32(bytes));
    await this.storage.put(sessionPrefix(owner) + name, Buffer.concat([bytes, checksum]));
    return { name, size: bytes.length };
  }

  put(owner: PackOwner, name: string, value: unknown): Promise<ObjectRef> {
    return this.putBytes(owner, name, encode(value));
  }

  /** Null if there is none. */
  findChunk(owner: PackOwner, name: string): Promise<Buffer | null> {
    return this.#find(sessionPrefix(owner) + name, CHUNK_BYTES);
  }

  chunk(owner: PackOwner, name: string): Promise<Buffer> {
    return this.#read(sessionPrefix(owner) + name, CHUNK_BYTES);
  }

  /** The value is shared with other readers, and must not be changed. */
  get<Value>(owner: PackOwner, { name, size }: ObjectRef): Promise<Value> {
    const key = sessionPrefix(owner) + name;
    let value = this.#cache.get(key);
    if (!value) {
      value = this.#read(key, size).then(decode);
      this.#cache.set(key, value, { size });
      value.catch(() => this.#cache.delete(key));
    }
    return value as Promise<Value>;
  }

  root(place: Place): Promise<Root> {
    return this.get(place, place.root as ObjectRef);
  }

  async #read(key: string, mostBytes: number): Promise<Buffer> {
    const bytes = await this.#find(key, mostBytes);
    if (bytes) return bytes;
    throw broken(key, "missing");
  }

  async #find(key: string, mostBytes: number): Promise<Buffer | null> {
    const stored = await this.#allowance.hold(mostBytes, () => this.#fetch(key, mostBytes + CHECKSUM_BYTES));
    if (!stored) return null;
    const bytes = stored.subarray(0, -CHECKSUM_BYTES);
    if (stored.length >= CHECKSUM_BYTES && stored.readUInt32BE(bytes.length) === crc32(bytes)) return bytes;
    throw broken(key, "damaged");
  }

  async #fetch(key: string, length: number): Promise<Buffer | null> {
    if (this.#reading++ === 0) this.#waitingSince = performance.now();
    try {
      const stored = await retry(() => this.storage.read(key, 0, length), within(RETRY_MS));
      this.#waitingSince = performance.now();
      return stored;
    } catch (error) {
      throw new StorageAway(error);
    } finally {
      this.#reading--;
    }
  }
}
