/** Every build must open what earlier ones stored, and carry on. See make.ts. */

import { existsSync, readdirSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Client } from "../../libs/client/index.ts";
import { eventsTo, exportOf, job } from "../support/backups.ts";
import { startFleet } from "../support/fleet.ts";
import { observe } from "./observe.ts";
import { AGENT, count, SECRET } from "./sessions.ts";
import { FLEETS, readCompressed, restoreFleet, SETTINGS } from "./stored-fleet.ts";

const COPY_KEY = "the-key-of-the-tenant-that-imports";

describe.concurrent.each(readdirSync(FLEETS))("the fleet %s", (name) => {
  const pathOf = (file) => join(FLEETS, name, file);
  let dataDir;
  let world;
  let expected;

  beforeAll(async () => {
    expected = JSON.parse(String(await readCompressed(pathOf("expected.json.br"))));
    dataDir = await mkdtemp(join(tmpdir(), "dormouse-format-"));
    await restoreFleet(pathOf("fleet.json.br"), dataDir);
    const env = { ...SETTINGS, DORMOUSE_API_KEYS: `copy:${COPY_KEY}` };
    world = await startFleet({ dataDir, apiKey: "the-key-of-the-stored-tenant", env, counts: { monitor: 0 } });
  });
  afterAll(async () => {
    await world?.stop();
    await rm(dataDir, { recursive: true, force: true });
  });

  const readsAsBefore = (client) =>
    Promise.all(
      expected.sessions.map(async ({ agent, id, limits, observed }) =>
        expect(await observe(client, agent, id, limits), id).toMatchObject(observed),
      ),
    );

  async function carriesOn(client) {
    const at = (id, agent = AGENT) => client.agent(agent).session(id);
    const outputOf = async (task) => (await client.task(task, { wait: "30s" })).output;
    await at("waiting").signal("go", "now");
    // The server that it fetched from is long gone, and 1 is the version that it began on.
    expect(await outputOf(expected.waiting)).toEqual(["/once", "now", "kept", 1]);
    expect(await outputOf(expected.queued)).toBe(1);
    const wakes = expected.sessions.map(async ({ agent, id, observed }) => {
      if (id !== "waiting") expect(await at(id, agent).run(count), id).toBe((observed.state.count ?? 0) + 1);
    });
    await Promise.all(wakes);
    expect(await at("plain é").run(job((ctx) => [...ctx.state.map.get(1n)]))).toEqual([1, 2]);
    await at("plain é").rewind({ task: expected.repeated.task_id });
    expect((await at("plain é").get()).state).toEqual({ count: 1 });
  }

  test("opens whole and carries on", async () => {
    const { client } = world;
    const at = (id) => client.agent(AGENT).session(id);
    await readsAsBefore(client);
    const { items } = await client.agent(AGENT).sessions();
    const ids = expected.sessions.filter(({ agent }) => agent === AGENT).map(({ id }) => id);
    expect(items.map(({ session_id }) => session_id)).toEqual(ids.sort());

    // A fleet that came with no export has one made now.
    const file = existsSync(pathOf("export.tar.br"))
      ? await readCompressed(pathOf("export.tar.br"))
      : await exportOf(client);
    const copy = new Client({ url: world.fleet.url, apiKey: COPY_KEY });
    const report = await copy.backups.import(file, { otherTenant: true });
    expect(report).toMatchObject({ imported: expected.sessions.length, problems: [], missing_secrets: ["TOKEN"] });
    await readsAsBefore(copy);
    await copy.setSecret("TOKEN", SECRET);

    expect(await at("plain é").sendAndWait(count, { idempotencyKey: "a key" })).toMatchObject(expected.repeated);
    await Promise.all([carriesOn(client), carriesOn(copy)]);
    const secretLength = job((ctx) => ctx.step("read", ({ secrets }) => secrets.TOKEN.length));
    expect(await at("called").run(secretLength)).toBe(SECRET.length);
    await expect(at("deleted").get()).rejects.toMatchObject({ code: "not_found" });
    expect(await at("deleted").run(count)).toBe(1);
    expect((await eventsTo(at("deleted"), 0))[0].id).toBeGreaterThan(expected.deletedAt);
  });
});
