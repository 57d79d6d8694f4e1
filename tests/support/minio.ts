import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { findOnPath } from "../../libs/local/programs.ts";
import { cacheDir, cachedFolder } from "../../libs/local/programs-cache.ts";
import { launchServer } from "../../libs/local/servers-launch.ts";

const PACKAGE = "minio-server";
const MISSING = "MinIO is needed: put minio or micromamba on PATH";

/** Why a test that needs MinIO may be skipped. Never one under CI, where `startMinio` fails instead. */
export function minioSkipReason() {
  const obtainable = findOnPath("minio") || findOnPath("micromamba") || existsSync(join(cacheDir(), PACKAGE));
  return obtainable || process.env.CI ? undefined : MISSING;
}

async function downloadMinio() {
  const cached = await cachedFolder(PACKAGE, async (folder, scratch) => {
    if (!findOnPath("micromamba")) throw new Error(MISSING);
    const prefix = join(scratch, "prefix");
    const args = ["create", "-qy", "-p", prefix, "--override-channels", "-c", "conda-forge", PACKAGE];
    await promisify(execFile)("micromamba", args);
    await copyFile(join(prefix, "bin/minio"), join(folder, "minio"));
  });
  return join(cached, "minio");
}

export async function startMinio(dir: string) {
  const accessKey = "dormouse";
  const secretKey = randomBytes(16).toString("hex");
  const { port, child } = await launchServer({
    name: "minio",
    program: {
      path: findOnPath("minio") ?? (await downloadMinio()),
      env: { MINIO_ROOT_USER: accessKey, MINIO_ROOT_PASSWORD: secretKey, MINIO_BROWSER: "off", MINIO_UPDATE: "off" },
    },
    readyLine: /API: http/,
    configure: async (port) => [
      "server",
      ...["--address", `127.0.0.1:${port}`],
      ...["--certs-dir", resolve(dir, "certs")],
      resolve(dir, "data"),
    ],
  });
  return { url: `http://127.0.0.1:${port}`, accessKey, secretKey, stop: () => child.stop() };
}
