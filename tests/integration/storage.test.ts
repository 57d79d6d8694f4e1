import { hash } from "node:crypto";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { Client as S3Client } from "minio";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { CHUNK_BYTES } from "../../libs/protocol/payload.ts";
import { startFleet } from "../support/fleet.ts";
import { minioSkipReason, startMinio } from "../support/minio.ts";
import { numberedText } from "../support/probe.ts";

const BUCKET = "bundles";
const DOWNLOAD_MS = 300_000;

describe.skipIf(minioSkipReason())("with MinIO", () => {
  let folder: string;
  let minio: Awaited<ReturnType<typeof startMinio>>;

  beforeAll(async () => {
    folder = await mkdtemp(join(tmpdir(), "dormouse-minio-"));
    minio = await startMinio(folder);
  }, DOWNLOAD_MS);
  afterAll(async () => {
    await minio?.stop();
    await rm(folder, { recursive: true, force: true });
  });

  const envWith = (secretKey) => ({
    DORMOUSE_STORAGE_URL: minio.url,
    DORMOUSE_STORAGE_BUCKET: BUCKET,
    DORMOUSE_STORAGE_ACCESS_KEY: minio.accessKey,
    DORMOUSE_STORAGE_SECRET_KEY: secretKey,
    DORMOUSE_SANDBOX_MIN_IDLE: "1",
  });

  test("a bundle of several chunks is stored once, by its hash, and a new node gets it from there", async () => {
    const { fleet, client, stop } = await startFleet({ counts: { monitor: 0 }, env: envWith(minio.secretKey) });
    onTestFinished(stop);
    const text = numberedText(3.5 * CHUNK_BYTES);
    const onTask = `() => require("node:crypto").createHash("sha256").update("${text}").digest("hex")`;
    const bundle = { code: `module.exports = { default: { name: "large", onTask: ${onTask} } };` };
    const { version } = await client.deploy(bundle);
    expect((await client.deploy(bundle)).version).toBe(version);

    const { hostname, port } = new URL(minio.url);
    const s3 = new S3Client({ ...minio, endPoint: hostname, port: Number(port), useSSL: false });
    const names = (await s3.listObjectsV2(BUCKET, "v1/default/", true).toArray()).map(({ name }) => name);
    expect(names).toEqual([`v1/default/bundles/${version}.json`]);
    expect(hash("sha256", await buffer(await s3.getObject(BUCKET, names[0]))).slice(0, 32)).toBe(version);

    await fleet.services["pool-manager"][0].restart();
    expect(await client.agent("large").session("s").run(1)).toBe(hash("sha256", text));
  });

  test("wrong credentials stop the state-store, which names the settings and not the secret", async () => {
    const counts = { gateway: 0, scheduler: 0, "pool-manager": 0, monitor: 0 };
    const { message } = await startFleet({ counts, env: envWith("not-the-secret") }).catch((error) => error);
    expect(message).toMatch(/state-store did not start: cannot use the bucket bundles at 127.*storage\.secretKey/);
    expect(message).not.toContain("not-the-secret");
  });
});
