import { mkdtemp, rm } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { decode } from "@msgpack/msgpack";
import { Redis } from "ioredis";
import { Client as S3Client } from "minio";
import { publicSubjects } from "../../libs/protocol/subjects.ts";
import { sessionPrefix } from "../../services/state-store/pack-store.ts";
import { connectToNats } from "../bench/systems/dormouse-fleet.ts";
import { startFleet, until } from "./fleet.ts";
import { minioSkipReason, startMinio } from "./minio.ts";
import { seaweedSkipReason, startSeaweed } from "./seaweedfs.ts";
import { listen } from "./turns.ts";

const BUCKET = "tiers";

export const S3_SERVERS = [
  { title: "MinIO", startS3: startMinio, skipReason: minioSkipReason() },
  { title: "SeaweedFS", startS3: startSeaweed, skipReason: seaweedSkipReason() },
];

const agentSource = (name, retention) => `
import { randomBytes } from "node:crypto";
export default {
  name: "${name}",
  retention: ${JSON.stringify(retention)},
  state: () => ({ notes: [], ballast: [] }),
  async onTask(ctx, { note, bytes, waitFor, remind, read, stay }) {
    if (waitFor) note = (await ctx.waitFor(waitFor)).data;
    if (remind) await ctx.schedule("reminder", remind, { note: "reminded" });
    if (bytes) ctx.state.ballast.push(new Uint8Array(randomBytes(bytes)));
    if (note) ctx.state.notes.push(note);
    if (!stay) ctx.hibernate();
    return read ? ctx.files.read(read) : ctx.state.notes;
  },
};`;

/** Passes connections on to a port while it is `up`. `down` breaks them, and `silent` leaves them unanswered. */
async function startOutages(port) {
  const sockets = new Set();
  let mode = "up";
  const server = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket.on("close", () => sockets.delete(socket)).on("error", () => {}));
    if (mode === "up") pipeline(socket, connect({ port, host: "127.0.0.1", noDelay: true }), socket, () => {});
    else if (mode === "down") socket.destroy();
  });
  const setS3 = (next) => {
    mode = next;
    for (const socket of sockets) socket.destroy();
  };
  return { url: `http://${await listen(server)}`, setS3, close: () => server.close() };
}

/** A fleet on an S3 server, with the agents `brief`, whose sessions are archived at once, and `lasting`. */
export async function startTierFleet(startS3, env = {}, counts = {}) {
  const folder = await mkdtemp(join(tmpdir(), "dormouse-tiers-"));
  const server = await startS3(folder, BUCKET);
  const port = Number(new URL(server.url).port);
  const { url, setS3, close } = await startOutages(port);
  const world = await startFleet({
    counts: { monitor: 0, ...counts },
    env: {
      DORMOUSE_STORAGE_URL: url,
      DORMOUSE_STORAGE_BUCKET: BUCKET,
      DORMOUSE_STORAGE_ACCESS_KEY: server.accessKey,
      DORMOUSE_STORAGE_SECRET_KEY: server.secretKey,
      DORMOUSE_SANDBOX_MIN_IDLE: "1",
      DORMOUSE_CODE_SANDBOX_MIN_IDLE: "0",
      DORMOUSE_COLLECTION_GRACE: "3s",
      ...env,
    },
  });
  const s3 = new S3Client({ ...server, endPoint: "127.0.0.1", port, useSSL: false, region: "us-east-1" });
  const redis = new Redis(world.fleet.redis.url).on("error", () => {});
  const nats = await connectToNats(world.fleet);
  const events = [];
  nats.subscribe(publicSubjects.lifecycle("default.*.*"), { callback: (_, { data }) => events.push(decode(data)) });
  await Promise.all([
    world.deploy(agentSource("brief", { archiveAfter: "100ms" })),
    world.deploy(agentSource("lasting")),
  ]);

  function sessionOf(id, agent = "brief") {
    const path = `/v1/agents/${agent}/sessions/${id}`;
    const address = `default.${agent}.${Buffer.from(id).toString("base64url")}`;
    const status = async () =>
      (await world.request("GET", `/v1/agents/${agent}/sessions?prefix=${id}`)).body.items?.[0]?.status;
    return {
      path,
      address,
      client: world.client.agent(agent).session(id),
      status,
      send: (input, key?, wait = "60s") =>
        world.request("POST", `${path}/tasks?wait=${wait}`, { input }, key ? { "idempotency-key": key } : {}),
      archived: () => until(async () => (await status()) === "archived", `${id} to be archived`, 90_000),
      redisKeys: () => redis.keys(`*${address}*`),
      /** Its archivings and restores, each with its reason. */
      moves: () =>
        events
          .filter(({ session_id, type }) => session_id === id && type.endsWith("archived"))
          .map(({ type, data }) => `${type} ${data.reason}`),
      /** Of all its incarnations. */
      async objects() {
        const prefix = sessionPrefix({ address, origin: 0 }).replace(/0\/$/, "");
        return (await s3.listObjectsV2Query(BUCKET, prefix, "", "", 1000, "")).objects.map(({ name }) => name);
      },
    };
  }

  return {
    ...world,
    redis,
    setS3,
    sessionOf,
    putObject: (key, bytes) => s3.putObject(BUCKET, key, bytes),
    removeObject: (key) => s3.removeObject(BUCKET, key),
    async stop() {
      redis.disconnect();
      await nats.close();
      await world.stop();
      setS3("down");
      close();
      await server.stop();
      await rm(folder, { recursive: true, force: true });
    },
  };
}
