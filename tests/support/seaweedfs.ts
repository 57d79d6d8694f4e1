import { randomBytes } from "node:crypto";
import { mkdir, writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import { Client } from "minio";
import { freePort } from "../../libs/local/ports.ts";
import { launchServer } from "../../libs/local/servers-launch.ts";
import { condaProgram, condaSkipReason } from "./conda.ts";
import { until } from "./fleet.ts";

const WEED = { title: "SeaweedFS", program: "weed", package: "seaweedfs" };
export const fetchSeaweed = () => condaProgram(WEED);

const PORTS = [
  "master.port",
  "master.port.grpc",
  "volume.port",
  "volume.port.grpc",
  "filer.port",
  "filer.port.grpc",
  "s3.port.grpc",
];

export const seaweedSkipReason = () => condaSkipReason(WEED);

/** A private SeaweedFS on loopback, with its S3 gateway. Resolves once `bucket` takes objects. */
export async function startSeaweed(dir: string, bucket: string) {
  const accessKey = "dormouse";
  const secretKey = randomBytes(16).toString("hex");
  const identities = [
    { name: accessKey, credentials: [{ accessKey, secretKey }], actions: ["Admin", "Read", "Write", "List"] },
  ];
  await mkdir(resolve(dir, "data"), { recursive: true });
  await writeFile(resolve(dir, "s3.json"), JSON.stringify({ identities }), { mode: 0o600 });
  const { port, child } = await launchServer({
    name: "weed",
    program: { path: await fetchSeaweed(), env: {} },
    readyLine: /Start Seaweed S3 API Server/,
    configure: async (port) => [
      ...["-logtostderr", "server", "-s3", `-dir=${resolve(dir, "data")}`, `-s3.config=${resolve(dir, "s3.json")}`],
      ...[
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-s3.ip.bind=127.0.0.1",
        "-master.telemetry=false",
        "-master.peers=none",
      ],
      ...[`-s3.port=${port}`, "-s3.port.iceberg=0"],
      ...(await Promise.all(PORTS.map(async (name) => `-${name}=${await freePort()}`))),
      ...[`-filer.localSocket=${resolve(dir, "filer.sock")}`, `-s3.localSocket=${resolve(dir, "s3.sock")}`],
      ...["-master.volumeSizeLimitMB=256", "-volume.max=32", "-volume.preStopSeconds=0"],
    ],
  });
  // It holds nothing worth a clean stop, which takes it many seconds.
  const stop = async () => {
    child.kill("SIGKILL");
    await child.exited;
  };
  const client = new Client({ endPoint: "127.0.0.1", port, useSSL: false, accessKey, secretKey, region: "us-east-1" });
  const takesObjects = async () => {
    if (!(await client.bucketExists(bucket))) await client.makeBucket(bucket);
    // It takes one object at once, and holds up the next until its master has led for 15 s.
    for (const text of ["soon", "yes"]) await client.putObject(bucket, "ready", text);
    return client.removeObject(bucket, "ready").then(() => true);
  };
  await until(() => takesObjects().catch(() => false), "SeaweedFS to start", 90_000).catch(async (error) => {
    await stop();
    throw error;
  });
  return { url: `http://127.0.0.1:${port}`, accessKey, secretKey, stop };
}
