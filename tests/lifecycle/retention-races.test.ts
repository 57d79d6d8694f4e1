import { once } from "node:events";
import { createServer } from "node:http";
import pLimit from "p-limit";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { Submissions } from "../../libs/journal/submissions.ts";
import { DEFAULT_LIMITS } from "../../libs/protocol/limits.ts";
import { digestOf } from "../../libs/protocol/task-key.ts";
import { reviewFiles } from "../../services/state-store/retention/files.ts";
import { reviewIdleness } from "../../services/state-store/retention/idleness.ts";
import { keyBeside } from "../../services/state-store/retention/reviews.ts";
import { reviewSessions } from "../../services/state-store/retention/walk.ts";
import { s3Storage } from "../../services/state-store/s3-storage.ts";
import { Scripts } from "../../services/state-store/scripts.ts";
import { until } from "../support/fleet.ts";
import { minioSkipReason } from "../support/minio.ts";
import { startRetentionFleet } from "../support/retention-fleet.ts";

const DAY = 86_400_000;

/** The tests do the reviews themselves, at a time of their choice, and step in between two calls. */
describe.skipIf(minioSkipReason())("reviews", () => {
  let world;
  let parts;
  beforeAll(async () => {
    world = await startRetentionFleet();
    await Promise.all(["plain", "many"].map((name) => world.deployAgent(name)));
    const { partitions } = await world.store.fleet({});
    const submissions = Object.assign(new Submissions(world.bus), { partitions });
    parts = {
      ...world,
      submissions,
      scripts: new Scripts(world.redis, partitions),
      config: { limits: DEFAULT_LIMITS },
    };
  });
  afterAll(() => world?.stop());

  const reviewer = ({ now = Date.now() + 2 * DAY, retention, store = {}, storage = {} }) => {
    const calls = { getAgent: async () => ({ manifest: { retention } }), ...store };
    return {
      ...parts,
      store: new Proxy(world.store, { get: (real, name) => calls[name] ?? real[name] }),
      storage: { ...world.storage, ...storage },
      timing: { now, everyMs: 1000, graceMs: DAY },
      pace: async () => {},
    };
  };
  const read = (ctx) => ctx.files.read("a");
  const data = Buffer.from("twice");
  const pack = digestOf(data);

  const outboxOf = ({ address }) => keyBeside(parts.scripts, address, "outbox");
  const untilPublished = (session) => until(async () => (await world.redis.zcard(outboxOf(session))) === 0);

  /** Its pack is unreferenced, and Redis remembers no upload of it. */
  async function withStray(id) {
    const session = world.session("plain", id);
    await session.turn(() => {});
    await untilPublished(session);
    await world.storage.put(`${session.prefix}packs/${pack}`, data);
    return { ...session, putAgain: () => world.once.putPack({ address: session.address, origin: 0, pack, data }) };
  }

  test("a pack that is put again after it was listed stays", async () => {
    const session = await withStray("listed");
    let listings = 0;
    async function* list(prefix) {
      for await (const page of world.storage.list(prefix)) {
        if (++listings === 2) await session.putAgain();
        yield page;
      }
    }
    await reviewFiles(reviewer({ storage: { list } }), session.address);
    expect(listings).toBe(2);
    expect(await session.packs()).toEqual([pack]);
  });

  test("a write of the very bytes that are being removed waits, and loses nothing", async () => {
    const session = await withStray("removed");
    let writing;
    async function remove(keys) {
      await expect(session.putAgain()).rejects.toMatchObject({ code: "unavailable" });
      writing = session.turn((ctx) => ctx.files.write("a", "twice"));
      await until(async () => (await session.info()).unfinished > 0);
      await world.storage.remove(keys);
    }
    await reviewFiles(reviewer({ storage: { remove } }), session.address);
    await writing;
    expect(await session.turn(read)).toBe("twice");
  });

  test("a removal that got no answer bars its pack, and a second review does not lift that", async () => {
    const session = await withStray("unanswered");
    const storage = { remove: () => Promise.reject(new Error("no answer")) };
    await expect(reviewFiles(reviewer({ storage }), session.address)).rejects.toThrow("no answer");
    await reviewFiles(reviewer({}), session.address);
    await expect(session.putAgain()).rejects.toMatchObject({ code: "unavailable" });
  });

  test("nothing is removed once the journal has moved, or while a message is in the outbox", async () => {
    const session = await withStray("moved");
    const getAgent = () => session.turn(() => {}).then(() => untilPublished(session));
    await reviewFiles(reviewer({ store: { getAgent } }), session.address);
    expect(await session.packs()).toEqual([pack]);
    await world.redis.zadd(outboxOf(session), Date.now() + DAY, `${session.address} 0`);
    await reviewFiles(reviewer({}), session.address);
    expect(await session.packs()).toEqual([pack]);
    await world.redis.zrem(outboxOf(session), `${session.address} 0`);
    await reviewFiles(reviewer({}), session.address);
    expect(await session.packs()).toEqual([]);
  });

  test("a task that ends between the check and the erase keeps its session", async () => {
    const session = world.session("plain", "late");
    await session.turn(() => {});
    const erase = async (request) => {
      await session.turn((ctx) => ctx.files.write("a", "just in time"));
      return world.store.erase(request);
    };
    await reviewIdleness(reviewer({ retention: { deleteAfterMs: DAY }, store: { erase } }), session.address);
    expect(await session.turn(read)).toBe("just in time");
  });

  const flood = (ctx) => ctx.exec("seq 1000", { maxOutput: 10 });
  const retention = { deleteAfterMs: DAY, deleteArtifactsAfterMs: DAY };

  test("the expiry of artifacts and a hibernation do not put off the erase", async () => {
    const session = world.session("plain", "upkeep");
    await session.turn(flood);
    const now = Date.now() + DAY + 1;
    await reviewFiles(reviewer({ retention, now }), session.address);
    await session.event("artifacts.expired");
    await session.api.hibernate();
    expect((await session.info()).updatedAt + DAY).toBeGreaterThan(now);
    await reviewIdleness(reviewer({ retention, now }), session.address);
    expect(await session.info()).toBeNull();
  });

  test("the expiry of artifacts does not bring back a session that was deleted meanwhile", async () => {
    const session = world.session("plain", "deleted");
    await session.turn(flood);
    const putPack = () => session.api.delete();
    await reviewFiles(reviewer({ retention, store: { putPack } }), session.address);
    expect(await session.info()).toBeNull();
  });

  test("a second walk reads only the session that has changed", async () => {
    const sessions = Array.from({ length: 210 }, (_, index) => world.session("many", `s${index}`));
    await Promise.all(sessions.map(({ api }) => api.signal("hello").then(() => api.hibernate())));
    async function walk() {
      const opened = new Set();
      const open = (request) => opened.add(request.address) && world.store.open(request);
      const now = Date.now() + 1;
      while ((await reviewSessions(reviewer({ retention, now, store: { open } }), "default.many")) === now);
      return [...opened];
    }
    expect(await walk()).toHaveLength(210);
    await sessions[7].turn(() => {});
    expect(await walk()).toEqual([sessions[7].address]);
  });

  test("S3 lists and removes more than a page", async () => {
    const keys = Array.from({ length: 1005 }, (_, index) => `paging/${index}`);
    const inTurn = pLimit(8);
    await Promise.all(keys.map((key) => inTurn(world.storage.put, key, data)));
    const objects = await world.objectsIn("paging/");
    expect(objects.map(({ key }) => key)).toEqual(keys.toSorted());
    expect(objects[0]).toEqual({ key: "paging/0", size: 5, storedAt: expect.closeTo(Date.now(), -6) });
    await world.storage.remove([...keys.slice(1), "paging/absent"]);
    expect(await world.objectsIn("paging/")).toHaveLength(1);
  });
});

test("a key that S3 refuses to remove is an error, though the request succeeds", async () => {
  const refusal = "<DeleteResult><Error><Key>b</Key><Code>AccessDenied</Code></Error></DeleteResult>";
  const server = createServer(({ method }, response) => response.end(method === "POST" ? refusal : ""));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  const storage = await s3Storage({ url, bucket: "bucket", region: "us-east-1", accessKey: "a", secretKey: "b" });
  await expect(storage.remove(["a", "b"])).rejects.toThrow("AccessDenied");
});
