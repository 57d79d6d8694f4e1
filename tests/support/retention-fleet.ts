import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { Redis } from "ioredis";
import { pino } from "pino";
import { Bus } from "../../libs/bus/bus.ts";
import { Calls } from "../../libs/bus/calls.ts";
import { retrying, within } from "../../libs/bus/retry.ts";
import { decode } from "../../libs/protocol/codec.ts";
import { subjects } from "../../libs/protocol/subjects.ts";
import { sessionPrefix } from "../../services/state-store/pack-store.ts";
import { s3Storage } from "../../services/state-store/s3-storage.ts";
import { startFleet, until } from "./fleet.ts";
import { startMinio } from "./minio.ts";

/** A fleet on MinIO, with a view of its Redis, its bucket and its decisions. */
export async function startRetentionFleet(env = {}) {
  const folder = await mkdtemp(join(tmpdir(), "dormouse-minio-"));
  const minio = await startMinio(folder);
  const storage = await s3Storage({ ...minio, bucket: "dormouse" });
  const world = await startFleet({
    counts: { monitor: 0 },
    env: {
      DORMOUSE_STORAGE_URL: minio.url,
      DORMOUSE_STORAGE_BUCKET: "dormouse",
      DORMOUSE_STORAGE_ACCESS_KEY: minio.accessKey,
      DORMOUSE_STORAGE_SECRET_KEY: minio.secretKey,
      DORMOUSE_CODE_SANDBOX_MIN_IDLE: "0",
      ...env,
    },
  });
  const log = pino({ enabled: false });
  const bus = await Bus.connect(world.fleet.nats.url, "test", log);
  const redis = new Redis(world.fleet.redis.url);
  /** The state-store's calls, with no retries. */
  const once = new Calls(bus).to(subjects.store, "state-store");
  const store = retrying(once, () => within(30_000));
  const events = [];
  bus.subscribe("dormouse.lifecycle.>", ({ data }) => events.push(decode(data)));
  const objectsIn = async (prefix) => (await Readable.from(storage.list(prefix)).toArray()).flat();

  function session(agent, id) {
    const api = world.client.agent(agent).session(id);
    const address = `default.${agent}.${Buffer.from(id).toString("base64url")}`;
    const prefix = sessionPrefix({ address, origin: 0 });
    const eventsOf = (type) => events.filter((it) => it.type === type && it.agent === agent && it.session_id === id);
    return {
      api,
      address,
      prefix,
      eventsOf,
      event: (type) => until(() => eventsOf(type)[0], `${type} of ${agent}/${id}`, 60_000),
      /** `turn` and `start` take `(ctx, input) => output`, which can use nothing else of the test's. */
      turn: (code, input?) => api.run({ code: String(code), input }),
      start: (code, input?) => api.send({ code: String(code), input }),
      info: () => store.describe({ address }),
      packs: async () => (await objectsIn(`${prefix}packs/`)).map(({ key }) => key.split("/").at(-1)),
    };
  }

  return {
    ...world,
    ...{ bus, log, redis, once, store, storage, events, objectsIn, session },
    deployAgent: (name, settings = {}) =>
      world.deploy(`
        export default {
          ...${JSON.stringify({ name, ...settings })},
          onTask: (ctx, { code, input }) => (0, eval)(code)(ctx, input),
        };`),

    async stop() {
      redis.disconnect();
      await bus.close();
      await world.stop();
      await minio.stop();
      await rm(folder, { recursive: true, force: true });
    },
  };
}
