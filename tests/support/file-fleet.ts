import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { Client as S3Client } from "minio";
import { sessionPrefix } from "../../services/state-store/pack-store.ts";
import { startFleet } from "./fleet.ts";
import { startMinio } from "./minio.ts";

const BUCKET = "files";

const agentSource = (name) => `
import { defineAgent } from "dormouse-agents";
export default defineAgent({
  name: "${name}",
  calls: ["reader"],
  async onTask(ctx, { read, wait, grant }) {
    if (wait) await ctx.waitFor(wait);
    if (grant) return ctx.call("reader", { read }, grant).catch((error) => error.message);
    return read && ctx.files.read(read);
  },
});`;

/** Passes connections on to a port, unless it is down. */
async function startRelay(port) {
  const sockets = new Set();
  let isDown = false;
  const server = createServer({ noDelay: true }, (socket) => {
    if (isDown) return socket.destroy();
    sockets.add(socket.on("close", () => sockets.delete(socket)));
    pipeline(socket, connect({ port, host: "127.0.0.1", noDelay: true }), socket, () => {});
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    setDown(down) {
      isDown = down;
      if (down) for (const socket of sockets) socket.destroy();
    },
    close: () => server.close(),
  };
}

/** A fleet on MinIO, with the agents `keeper` and `reader`, which read and grant files. */
export async function startFileFleet(env = {}) {
  const folder = await mkdtemp(join(tmpdir(), "dormouse-minio-"));
  const minio = await startMinio(folder);
  const port = Number(new URL(minio.url).port);
  const relay = await startRelay(port);
  const world = await startFleet({
    counts: { monitor: 0 },
    env: {
      DORMOUSE_STORAGE_URL: relay.url,
      DORMOUSE_STORAGE_BUCKET: BUCKET,
      DORMOUSE_STORAGE_ACCESS_KEY: minio.accessKey,
      DORMOUSE_STORAGE_SECRET_KEY: minio.secretKey,
      DORMOUSE_SANDBOX_MIN_IDLE: "1",
      DORMOUSE_CODE_SANDBOX_MIN_IDLE: "0",
      ...env,
    },
  });
  const s3 = new S3Client({ ...minio, endPoint: "127.0.0.1", port, useSSL: false });
  const addressOf = (id, agent = "keeper") => `default.${agent}.${Buffer.from(id).toString("base64url")}`;
  await Promise.all(["keeper", "reader"].map((name) => world.deploy(agentSource(name))));

  return {
    ...world,
    relay,
    addressOf,
    session: (id, agent = "keeper") => world.client.agent(agent).session(id),

    /** `path` starts with the session's id. */
    http: (path, { headers, ...init } = {}) =>
      fetch(`${world.fleet.url}/v1/agents/keeper/sessions/${path}`, {
        headers: { authorization: `Bearer ${world.fleet.apiKey}`, ...headers },
        duplex: "half",
        ...init,
      }),

    /** The keys of a session's objects, of all its incarnations. */
    async keysOf(id, agent?) {
      const prefix = sessionPrefix({ address: addressOf(id, agent), origin: 0 }).replace(/0\/$/, "");
      const { objects } = await s3.listObjectsV2Query(BUCKET, prefix, "", "", 1000, "");
      return objects.map(({ name }) => name);
    },
    removeObjects: (keys) => s3.removeObjects(BUCKET, keys),
    objectAt: async (key) => Buffer.concat(await (await s3.getObject(BUCKET, key)).toArray()),

    async stop() {
      await world.stop();
      relay.close();
      await minio.stop();
      await rm(folder, { recursive: true, force: true });
    },
  };
}
