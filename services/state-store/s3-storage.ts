import http from "node:http";
import https from "node:https";
import { Client } from "minio";
import type { Config } from "../../libs/platform/config.ts";
import { DormouseError, messageOf } from "../../libs/protocol/errors.ts";
import type { ObjectStorage, StoredObject } from "./object-storage.ts";

type Settings = Extract<Config["storage"], { kind: "s3" }>;

/** A connection that owes bytes for this long counts as broken. */
const SILENCE_MS = 10_000;
const KEPT_CONNECTIONS = 64;
/** The most that S3 lists or deletes in one request. */
const PAGE_KEYS = 1000;

/** The client has no time-out of its own, and leaves the answer to a 503 unread, which would tie up its connection. */
function transportOver({ request }: typeof http | typeof https): Pick<typeof http, "request"> {
  const guarded = (options: http.RequestOptions, onResponse: (response: http.IncomingMessage) => void) => {
    const sent = request({ ...options, timeout: SILENCE_MS }, (response) => {
      if ((response.statusCode as number) >= 400) setImmediate(() => response.resume());
      onResponse(response);
    });
    return sent.on("timeout", () => sent.destroy(new Error(`no answer for ${SILENCE_MS} ms`)));
  };
  return { request: guarded as typeof http.request };
}

function clientFor({ url, region, accessKey, secretKey }: Settings): Client {
  const { hostname, port, protocol } = new URL(url);
  const useSSL = protocol === "https:";
  const scheme = useSSL ? https : http;
  return new Client({
    endPoint: hostname,
    port: port ? Number(port) : undefined,
    useSSL,
    region,
    accessKey,
    secretKey,
    transport: transportOver(scheme),
    transportAgent: new scheme.Agent({ keepAlive: true, maxFreeSockets: KEPT_CONNECTIONS }),
    retryOptions: { disableRetry: true },
  });
}

/** Makes the bucket if need be, and gives its region. */
async function prepareBucket(settings: Settings): Promise<string> {
  const { bucket, region, url } = settings;
  const client = clientFor(settings);
  try {
    if (!(await client.bucketExists(bucket))) {
      await client.makeBucket(bucket, region).catch((error) => {
        // Another state-store made it first.
        if (error.code !== "BucketAlreadyOwnedByYou") throw error;
      });
    }
    return await client.getBucketRegionAsync(bucket);
  } catch (error) {
    const cause = messageOf(error) || (error as { code?: string }).code;
    const advice = "check storage.url, storage.region, storage.accessKey and storage.secretKey";
    throw new DormouseError(
      "unavailable",
      `cannot use the bucket ${bucket} at ${new URL(url).host} (${cause}): ${advice}`,
    );
  }
}

const unavailable = (cause: unknown): never => {
  throw new DormouseError("unavailable", `S3 failed: ${messageOf(cause)}`, { cause });
};

export function s3Storage(settings: Settings): ObjectStorage {
  const { bucket } = settings;
  let connecting: Promise<Client> | undefined;

  /** At first need, so that a state-store can start while S3 is away. */
  function connected(): Promise<Client> {
    connecting ??= prepareBucket(settings).then(
      // A client that is not told the region asks for it again after every error.
      (region) => clientFor({ ...settings, region }),
      (error) => {
        connecting = undefined;
        throw error;
      },
    );
    return connecting;
  }

  async function* list(prefix: string): AsyncGenerator<StoredObject[]> {
    const client = await connected();
    let token = "";
    do {
      const page = await client.listObjectsV2Query(bucket, prefix, token, "", PAGE_KEYS, "").catch(unavailable);
      const objects = page.objects.flatMap(({ name, size, lastModified }) =>
        name ? [{ key: name, size: Number(size), storedAt: Number(lastModified) }] : [],
      );
      if (objects.length > 0) yield objects;
      token = page.isTruncated ? String(page.nextContinuationToken) : "";
    } while (token);
  }

  async function remove(keys: string[]): Promise<void> {
    const client = await connected();
    // The client would send all its batches at once, and gives the keys that failed instead of rejecting.
    for (let from = 0; from < keys.length; from += PAGE_KEYS) {
      const [refusal] = await client.removeObjects(bucket, keys.slice(from, from + PAGE_KEYS)).catch(unavailable);
      if (refusal) unavailable(JSON.stringify(refusal));
    }
  }

  return {
    async put(key, bytes) {
      const client = await connected();
      // `putObject` would copy the bytes, and work out an MD5 that it mostly does not send.
      await client
        .makeRequestAsyncOmit({ method: "PUT", bucketName: bucket, objectName: key }, bytes)
        .catch(unavailable);
    },
    async read(key, offset, length) {
      const client = await connected();
      try {
        return Buffer.concat(await (await client.getPartialObject(bucket, key, offset, length)).toArray());
      } catch (error) {
        const { code } = error as { code?: string };
        if (code === "InvalidRange") return Buffer.alloc(0);
        return code === "NoSuchKey" ? null : unavailable(error);
      }
    },
    list,
    remove,
    async removeAll(prefix) {
      for await (const page of list(prefix)) await remove(page.map(({ key }) => key));
    },
  };
}
