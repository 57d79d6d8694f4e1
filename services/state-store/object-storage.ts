import { randomUUID } from "node:crypto";
import { mkdir, open, rename } from "node:fs/promises";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import type { Config } from "../../libs/platform/config.ts";
import { DormouseError, messageOf } from "../../libs/protocol/errors.ts";

/** Immutable objects. Keys are made of names and hashes only. */
export interface ObjectStorage {
  /** Resolves once the object is durable. */
  put(key: string, bytes: Buffer): Promise<void>;
  /** Null if there is no such object. */
  read(key: string, offset: number, length: number): Promise<Buffer | null>;
}

export async function openStorage(storage: Config["storage"]): Promise<ObjectStorage> {
  if (storage) return storage.kind === "s3" ? s3Storage(storage) : folderStorage(storage.path);
  throw new DormouseError(
    "invalid_config",
    "the state-store needs storage: set storage.url, storage.bucket, storage.accessKey and storage.secretKey, or storage.folder",
  );
}

async function s3Storage(settings: Extract<Config["storage"], { kind: "s3" }>): Promise<ObjectStorage> {
  const { Client } = await import("minio");
  const { bucket, region, accessKey, secretKey } = settings;
  const url = new URL(settings.url);
  const port = url.port ? Number(url.port) : undefined;
  const client = new Client({
    endPoint: url.hostname,
    port,
    useSSL: url.protocol === "https:",
    region,
    accessKey,
    secretKey,
  });
  try {
    if (!(await client.bucketExists(bucket))) await client.makeBucket(bucket, region);
  } catch (error) {
    const { code } = error as { code?: string };
    // Another state-store made it first.
    if (code !== "BucketAlreadyOwnedByYou") {
      const advice = "check storage.url, storage.region, storage.accessKey and storage.secretKey";
      throw new DormouseError(
        "invalid_config",
        `cannot use the bucket ${bucket} at ${url.host} (${messageOf(error) || code}): ${advice}`,
      );
    }
  }
  const unavailable = (cause: unknown): never => {
    throw new DormouseError("unavailable", `S3 failed: ${messageOf(cause)}`, { cause });
  };
  return {
    async put(key, bytes) {
      await client.putObject(bucket, key, bytes).catch(unavailable);
    },
    read: (key, offset, length) =>
      client
        .getPartialObject(bucket, key, offset, length)
        .then(buffer)
        .catch((error) => (error.code === "NoSuchKey" ? null : unavailable(error))),
  };
}

function folderStorage(folder: string): ObjectStorage {
  return {
    async put(key, bytes) {
      const path = join(folder, key);
      const firstMade = await mkdir(dirname(path), { recursive: true, mode: 0o700 });
      const draft = `${path}.${randomUUID()}`;
      const file = await open(draft, "w", 0o600);
      await file
        .writeFile(bytes)
        .then(() => file.sync())
        .finally(() => file.close());
      await rename(draft, path);
      // A new name is only durable once its folder is synced too.
      for (let made = path; made.length >= (firstMade ?? path).length; made = dirname(made)) {
        const parent = await open(dirname(made));
        await parent.sync().finally(() => parent.close());
      }
    },
    async read(key, offset, length) {
      const file = await open(join(folder, key)).catch((error) =>
        error.code === "ENOENT" ? null : Promise.reject(error),
      );
      return file && buffer(file.createReadStream({ start: offset, end: offset + length - 1 }));
    },
  };
}
