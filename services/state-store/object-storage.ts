import type { Config } from "../../libs/platform/config.ts";
import { DormouseError } from "../../libs/protocol/errors.ts";

export interface StoredObject {
  key: string;
  size: number;
  /** When it was last put, by the storage's clock, which may round down to a second. */
  storedAt: number;
}

/** Immutable objects. Keys are made of names and hashes only. */
export interface ObjectStorage {
  /** Resolves once the object is durable. */
  put(key: string, bytes: Buffer): Promise<void>;
  /** Fewer bytes if the object ends sooner. Null if there is no such object. */
  read(key: string, offset: number, length: number): Promise<Buffer | null>;
  /** All beneath `prefix`, which ends in a slash, up to 1,000 at a time, in any order. A page may be removed at once. */
  list(prefix: string): AsyncIterable<StoredObject[]>;
  /** A key that is not there is no error. After a rejection any of them may be gone. */
  remove(keys: string[]): Promise<void>;
  /** `prefix` ends in a slash. */
  removeAll(prefix: string): Promise<void>;
}

export async function openStorage(storage: Config["storage"]): Promise<ObjectStorage> {
  if (storage?.kind === "s3") return (await import("./s3-storage.ts")).s3Storage(storage);
  if (storage) return (await import("./folder-storage.ts")).folderStorage(storage.path);
  throw new DormouseError(
    "invalid_config",
    "the state-store needs storage: set storage.url, storage.bucket, storage.accessKey and storage.secretKey, or storage.folder",
  );
}
