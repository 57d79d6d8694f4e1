import { randomBytes } from "node:crypto";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { digestOf } from "../../libs/protocol/task-key.ts";
import { until } from "../support/fleet.ts";
import { minioSkipReason } from "../support/minio.ts";
import { startRetentionFleet } from "../support/retention-fleet.ts";

const FLOOD = async (ctx, text) => (await ctx.exec(`yes ${text} | head -c 5000`, { maxOutput: 100 })).artifacts.stdout;
const floodPack = (text) => digestOf(`${text}\n`.repeat(5000).slice(0, 5000));
const read = (ctx, path) => ctx.files.read(path).catch(({ code }) => code);

describe.skipIf(minioSkipReason())("retention", () => {
  let world;
  beforeAll(async () => {
    world = await startRetentionFleet({ DORMOUSE_COLLECTION_EVERY: "200ms", DORMOUSE_COLLECTION_GRACE: "4s" });
  });
  afterAll(() => world?.stop());

  async function putStray({ address }, text) {
    await world.store.putPack({ address, origin: 0, pack: digestOf(text), data: Buffer.from(text) });
    return digestOf(text);
  }
  const untilGone = (session, pack) => until(async () => !(await session.packs()).includes(pack), "the collection");

  describe.concurrent("in a running fleet", () => {
    test("idle sessions go, but none that is waiting, scheduled, pinned or without a retention", async () => {
      const settings = { keepAwake: ["pinned"] };
      await Promise.all([world.deployAgent("brief", settings), world.deployAgent("lasting")]);
      const ids = ["idle", "waiting", "scheduled", "pinned"];
      const [idle, waiting, scheduled, pinned] = ids.map((id) => world.session("brief", id));
      const lasting = world.session("lasting", "idle");
      await Promise.all([lasting, idle, pinned].map((it) => it.turn((ctx) => ctx.files.write("a", "text"))));
      await waiting.start((ctx) => ctx.waitFor("go"));
      await scheduled.turn((ctx) => ctx.schedule("later", "30d", {}));
      await world.deployAgent("brief", { ...settings, retention: { deleteAfter: "1s" } });

      expect((await idle.event("session.deleted")).data.reason).toBe("idle");
      await until(async () => (await idle.packs()).length === 0);
      const reasons = [waiting, scheduled, pinned].map(async (it) => (await it.event("session.kept")).data.reason);
      expect(await Promise.all(reasons)).toEqual(["unfinished_tasks", "schedule", "keep_awake"]);
      await waiting.api.signal("go");
      await waiting.event("session.deleted");
      const infos = await Promise.all([idle, waiting, scheduled, pinned, lasting].map((it) => it.info()));
      expect(infos.map(Boolean)).toEqual([false, false, true, true, true]);
    });

    test("an archived session goes too", async () => {
      await world.deployAgent("cold", { retention: { archiveAfter: "100ms" } });
      const session = world.session("cold", "s");
      await session.turn((ctx) => ctx.hibernate());
      await until(async () => (await session.info()).archived);
      await world.deployAgent("cold", { retention: { archiveAfter: "100ms", deleteAfter: "1s" } });
      await session.event("session.deleted");
      await until(async () => (await world.objectsIn(session.prefix)).length === 0);
    });

    test("stray packs and ended tasks' parcels go, and all that a rewind can reach stays", async () => {
      await world.deployAgent("keeper");
      const session = world.session("keeper", "s");
      const first = await session.api.sendAndWait({ code: String((ctx) => ctx.files.write("a", "old")) });
      await session.api.files.write("a", "new");
      const fork = world.session("keeper", await session.api.fork());
      await session.api.rewind({ task: first.task_id });
      await session.turn((ctx) => ctx.files.remove("a"));
      await untilGone(session, await putStray(session, "stray"));
      await untilGone(fork, await putStray(fork, "stray"));
      expect((await session.packs()).sort()).toEqual([digestOf("old"), digestOf("new")].sort());
      expect(await fork.packs()).toEqual([digestOf("new")]);
      await session.api.rewind({ task: first.task_id });
      expect(await session.turn(read, "a")).toBe("old");
      expect(await fork.turn(read, "a")).toBe("new");
      expect(session.eventsOf("packs.collected")[0].data.reason).toBe("unreferenced");
    });

    test("an upload that waits behind a turn for longer than the grace keeps its packs", async () => {
      await world.deployAgent("patient");
      const [session, clock] = ["s", "clock"].map((id) => world.session("patient", id));
      await session.start((ctx) => ctx.waitFor("go"));
      const path = "/v1/agents/patient/sessions/s/files/a?wait=0s";
      const headers = { "content-type": "application/octet-stream" };
      expect((await world.request("PUT", path, Buffer.from("queued"), headers)).status).toBe(202);
      await clock.turn(() => {});
      for (const text of ["one", "two"]) await untilGone(clock, await putStray(clock, text));
      await session.api.signal("go");
      expect(await session.turn(read, "a")).toBe("queued");
    });

    test("old artifacts leave the manifest and S3, and no rewind or fork brings them back", async () => {
      await world.deployAgent("loud");
      const session = world.session("loud", "s");
      await session.turn((ctx) => ctx.files.write("a", "text"));
      const { task_id: task, output: path } = await session.api.sendAndWait({ code: String(FLOOD), input: "noise" });
      const early = world.session("loud", await session.api.fork());
      for (const it of [session, early]) expect(await it.packs()).toContain(floodPack("noise"));
      await world.deployAgent("loud", { retention: { deleteArtifactsAfter: "1s" } });
      expect((await session.event("artifacts.expired")).data).toEqual({ reason: "age", count: 1 });
      for (const it of [session, early]) await untilGone(it, floodPack("noise"));

      await world.deployAgent("loud");
      await session.api.rewind({ task });
      const late = world.session("loud", await session.api.fork({ task }));
      for (const it of [session, early, late]) {
        expect(await it.turn(async (ctx, path) => (await ctx.files.stat(path)) ?? "absent", path)).toBe("absent");
        expect(await it.turn(read, "a")).toBe("text");
      }
    });

    test.for(["hot", "archived"])("DELETE leaves no byte of a %s session or of its fork", async (tier) => {
      await world.deployAgent(tier, tier === "hot" ? {} : { retention: { archiveAfter: "100ms" } });
      const marker = `marker${randomBytes(12).toString("hex")}`;
      const session = world.session(tier, "s");
      await session.turn((ctx, text) => ctx.files.write("a", Object.assign(ctx.state, { text }).text), marker);
      await session.turn(FLOOD, marker);
      await session.turn((_, large) => large, marker + randomBytes(150_000).toString("hex"));
      const fork = world.session(tier, await session.api.fork());
      for (const { api } of [session, fork]) await api.hibernate();
      if (tier === "archived") for (const it of [session, fork]) await until(async () => (await it.info()).archived);
      expect((await placesWith(marker)).length).toBeGreaterThan(3);

      await session.api.delete();
      await until(async () => (await world.objectsIn(session.prefix)).length === 0);
      expect(await (await fork.api.files.read("a")).text()).toBe(marker);
      await fork.api.delete();
      await until(async () => (await world.objectsIn(`v1/default/sessions/${tier}/`)).length === 0);
      expect(await placesWith(marker)).toEqual([]);
      // A compressed copy would not show the marker, so only keys that hold no content may be left.
      const kinds = (await world.redis.keys(`dm1:*:default.${tier}.*`)).map((key) => key.split(":")[2]);
      expect(kinds.filter((kind) => !["session", "tasks", "deleted", "uploads", "removals"].includes(kind))).toEqual(
        [],
      );
    });
  });

  async function placesWith(marker) {
    const { redis, storage } = world;
    const places = [];
    for (const key of await redis.keys("*")) if ((await redis.dumpBuffer(key))?.includes(marker)) places.push(key);
    for (const { key, size } of await world.objectsIn("v1/"))
      if ((await storage.read(key, 0, size))?.includes(marker)) places.push(key);
    return places;
  }

  test("another state-store finishes the walk of one that is killed", async () => {
    await Promise.all(["crowd", "bystander"].map((name) => world.deployAgent(name)));
    const bystander = world.session("bystander", "s");
    await bystander.turn((ctx) => ctx.files.write("a", "text"));
    const ids = Array.from({ length: 80 }, (_, index) => `s${index}`);
    await Promise.all(ids.map((id) => world.session("crowd", id).api.signal("hello")));
    await world.deployAgent("crowd", { retention: { deleteAfter: "100ms" } });
    await until(() => world.events.some(({ type, agent }) => type === "session.deleted" && agent === "crowd"));
    world.fleet.services["state-store"][0].child.kill("SIGKILL");
    await world.fleet.add("state-store");
    // One by one, so that only a walk that stalls runs out of time.
    for (const id of ids.sort()) await until(async () => !(await world.session("crowd", id).info()), `${id} to go`);
    expect(await bystander.turn(read, "a")).toBe("text");
  });

  test("a dead node, scheduler and unclaimed blob leave nothing in Redis for good", async () => {
    const { fleet, redis, store } = world;
    await store.putChunk({ owner: "default.none.cw", id: "unclaimed", index: 0, data: Buffer.from("x") });
    expect(await redis.ttl((await redis.keys("*:unclaimed"))[0])).toBeGreaterThan(0);

    await world.deployAgent("held");
    const session = world.session("held", "s");
    await session.turn(() => {});
    const { holder } = await session.info();
    const [scheduler] = await redis.zrange("dm1:schedulers", "0", "-1");
    expect(await redis.keys(`*:held:${holder}`)).not.toEqual([]);
    for (const service of ["pool-manager", "scheduler"]) fleet.services[service][0].child.kill("SIGKILL");
    await fleet.add("scheduler");
    await until(async () => (await redis.keys("*:held:*")).length + (await redis.keys("*:holders")).length === 0);
    expect(await redis.zrange("dm1:schedulers", "0", "-1")).not.toContain(scheduler);
  });
});
