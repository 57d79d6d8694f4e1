import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { usedMemory } from "../support/archived-sessions.ts";
import { until } from "../support/fleet.ts";
import { S3_SERVERS, startTierFleet } from "../support/tier-fleet.ts";
import { eventsUntil } from "../support/turns.ts";

const MB = 1_000_000;

describe.each(S3_SERVERS.filter(({ skipReason }) => !skipReason))("on $title", ({ startS3 }) => {
  let world: Awaited<ReturnType<typeof startTierFleet>>;
  beforeAll(async () => {
    world = await startTierFleet(startS3, { DORMOUSE_ARCHIVE_WATERMARK: "0.1" });
  }, 180_000);
  afterAll(() => world?.stop());

  async function archivedWith(id, input) {
    const session = world.sessionOf(id);
    const { body: task } = await session.send(input, "first");
    expect(task.status).toBe("completed");
    await session.archived();
    return { ...session, task };
  }

  test.concurrent("an archived session answers as a hibernated one does, and only a task wakes it", async () => {
    const session = await archivedWith("reader", { note: "one" });
    await session.client.files.write("note.txt", "kept");
    await session.client.hibernate();
    await until(() => session.moves().length === 3);

    expect(await session.client.get()).toMatchObject({ status: "archived", state: { notes: ["one"] } });
    expect((await world.request("GET", `/v1/tasks/${session.task.task_id}`)).body).toEqual(session.task);
    expect(await (await session.client.files.read("note.txt")).text()).toBe("kept");
    expect((await eventsUntil(session.client, "task.completed")).at(-1).data.output).toEqual(["one"]);
    const { body: page } = await world.request("GET", "/v1/agents/brief/sessions?status=archived&prefix=reader");
    expect(Date.parse(page.items[0].updated_at)).toBeGreaterThan(Date.parse(page.items[0].created_at));
    expect(await session.redisKeys()).not.toContainEqual(expect.stringMatching(/:(session|segments|tasks|snapshot):/));
    expect(session.moves()).toEqual(["session.archived idle", "session.unarchived task", "session.archived idle"]);

    expect((await session.send({ note: "one" }, "first")).body).toEqual(session.task);
    await session.client.hibernate();
    await session.archived();
    expect((await session.send({ note: "other" }, "first")).status).toBe(422);
    expect((await session.send({ read: "note.txt" })).body.output).toBe("kept");
    await session.archived();
    await until(async () => (await session.objects()).filter((key) => key.endsWith(".root")).length === 1, "one root");
  });

  test.concurrent("a session that has stored one large value twice is archived", async () => {
    const session = world.sessionOf("twice");
    const padding = "x".repeat(200_000);
    for (let turn = 0; turn < 3; turn++) await session.send({ padding, note: "one", stay: true });
    await session.client.hibernate();
    await session.archived();
    expect((await session.send({})).body.output).toEqual(["one", "one", "one"]);
  });

  test.concurrent("a waiting turn is archived, and its signal wakes it", async () => {
    const session = world.sessionOf("waiter");
    const { body } = await session.send({ waitFor: "go" }, undefined, "0s");
    await session.client.hibernate();
    await session.archived();
    expect((await world.request("GET", `/v1/tasks/${body.task_id}`)).body.status).toBe("waiting");
    await session.client.signal("go", "approved");
    expect((await world.request("GET", `/v1/tasks/${body.task_id}?wait=60s`)).body.output).toEqual(["approved"]);
  });

  test.concurrent("a schedule's runs go on from the archive", async () => {
    const session = world.sessionOf("planner");
    await session.send({ remind: { cron: "*/3 * * * * *" } });
    await until(() => session.moves().includes("session.unarchived wake"), "a run to find it archived", 90_000);
    await until(async () => (await session.client.get()).state.notes.includes("reminded"));
    await until(async () => (await world.request("DELETE", session.path)).status === 204);
  });

  test.concurrent("a deleted archive leaves no object, and a repeat of its task does not bring it back", async () => {
    const session = await archivedWith("deleted", { note: "secret" });
    await session.client.delete();
    await until(async () => (await session.objects()).length === 0, "its objects to go");
    expect((await session.send({ note: "secret" }, "first")).status).toBe(410);
    expect(await session.status()).toBeUndefined();
    expect((await session.send({ note: "anew" })).body.output).toEqual(["anew"]);
    await session.archived();
    expect((await session.send({ note: "secret" }, "first")).status).toBe(410);
  });

  test.concurrent.each([
    ["missing", (key) => world.removeObject(key)],
    ["damaged", (key) => world.putObject(key, "not what was stored")],
  ])("a session whose archive is %s is faulty, and can be deleted", async (problem, spoil) => {
    const session = await archivedWith(problem, { note: "one" });
    await Promise.all((await session.objects()).map(spoil));
    const { status, body } = await session.send({ note: "two" });
    expect([status, body.detail]).toEqual([409, expect.stringContaining(`.root is ${problem}`)]);
    expect((await session.client.get()).status).toBe("faulty");
    await session.client.delete();
    expect((await session.send({ note: "anew" })).body.output).toEqual(["anew"]);
  });

  test("a large session is archived and woken", async () => {
    const session = world.sessionOf("large");
    const steps = Number(process.env.TIERS_MB ?? 6) / 6;
    for (let step = 0; step < steps; step++)
      expect((await session.send({ bytes: 6 * MB, note: "grown", stay: step < steps - 1 })).body.status).toBe(
        "completed",
      );
    await session.archived();
    expect((await session.send({ note: "woken" })).body.output).toEqual([...Array(steps).fill("grown"), "woken"]);
    await session.client.delete();
  });

  test("without S3 hot sessions carry on and stay, an archived one gets a 503, and its schedule waits", async () => {
    const cold = await archivedWith("cold", { note: "one" });
    const due = await archivedWith("due", { remind: "365d" });
    const hot = world.sessionOf("hot");
    await hot.send({ note: "one", stay: true });
    try {
      for (const mode of ["silent", "down"]) {
        world.setS3(mode);
        if (mode === "down") await world.fleet.services["state-store"][0].restart();
        const { status, body } = await cold.send({ note: mode });
        expect([status, body.detail]).toEqual([503, expect.stringContaining("object storage cannot be reached")]);
        expect((await hot.send({ note: mode })).status).toBe(200);
      }
      const [timers] = await world.redis.keys("*:timers");
      await world.redis.zadd(timers, 1, due.address);
      const times = new Set(["1"]);
      await until(
        async () => times.add(await world.redis.zscore(timers, due.address)).size > 2,
        "the timer's second try",
      );
      expect(await Promise.all([cold, due, hot].map(({ status }) => status()))).toEqual([
        "archived",
        "archived",
        "hibernated",
      ]);
    } finally {
      world.setS3("up");
    }
    await until(() => due.moves().includes("session.unarchived wake"), "the timer to wake it");
    expect((await cold.send({ note: "two" })).body.output).toEqual(["one", "two"]);
    await hot.archived();
    expect((await hot.client.get()).state.notes).toEqual(["one", "silent", "down"]);
  });

  test("past the watermark sessions are archived before their time", async () => {
    const session = world.sessionOf("pressed", "lasting");
    await session.send({ note: "one" });
    expect((await session.client.hibernate()).status).toBe("hibernated");
    await world.redis.config("SET", "maxmemory", 3 * (await usedMemory(world.redis)));
    await session.archived().finally(() => world.redis.config("SET", "maxmemory", 0));
    await until(() => session.moves().includes("session.archived memory"));
    expect((await session.send({ note: "two" })).body.output).toEqual(["one", "two"]);
  });
});
