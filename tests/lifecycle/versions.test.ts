import { execFile } from "node:child_process";
import { readdir } from "node:fs/promises";
import { basename } from "node:path";
import { promisify } from "node:util";
import { Redis } from "ioredis";
import { afterAll, beforeAll, expect, test } from "vitest";
import { DEPLOYS_KEPT } from "../../libs/policy/deploys.ts";
import { startFleet, until } from "../support/fleet.ts";
import { crash, endOf, sendToSleep } from "../support/waiting.ts";

const AGENTS = "dm1:agents:{default}:";
let world;
let redis;
beforeAll(async () => {
  world = await startFleet({ env: { DORMOUSE_COLLECTION_EVERY: "100ms", DORMOUSE_COLLECTION_GRACE: "200ms" } });
  redis = new Redis(world.fleet.redis.url);
});
afterAll(() => {
  redis?.disconnect();
  return world?.stop();
});

const deploy = async (name, word, settings = {}) => {
  const onTask = `async (ctx, wait) => (wait && await ctx.waitFor("go"), ${JSON.stringify(word)})`;
  return (await world.deploy(`export default { ...${JSON.stringify({ name, ...settings })}, onTask: ${onTask} };`))
    .version;
};

const dormouse = (...args) =>
  promisify(execFile)(process.execPath, ["dist/libs/cli/main.js", ...args, "--url", world.fleet.url], {
    env: { ...process.env, DORMOUSE_API_KEY: world.fleet.apiKey },
  });

async function bundles() {
  const paths = await until(() => readdir(`${world.folder}/data`, { recursive: true }).catch(() => undefined));
  return paths.filter((path) => /bundles\/\w+\.json$/.test(path)).map((path) => basename(path, ".json"));
}

const collected = (version) => until(async () => !(await bundles()).includes(version), `${version} to be collected`);

/** Pushes the agent's older deploys out of its history, without the time that 20 more would take. */
async function forgetAllButCurrent(name) {
  const history = JSON.parse(await redis.hget(`${AGENTS}history`, name));
  history.deploys = history.deploys.filter(({ number }) => number === history.current);
  await redis.hset(`${AGENTS}history`, name, JSON.stringify(history));
}

test("a rollback brings back code, skills and crons, and goes further back each time", async () => {
  const cron = { nightly: { cron: "0 0 1 1 *", session: "cron", input: false } };
  const first = await deploy("rolled", "first", { skills: ["old"], cron });
  const second = await deploy("rolled", "second");
  const third = await deploy("rolled", "third", { stateVersion: 2 });
  const agent = world.client.agent("rolled");
  await agent.session("cron").delete();
  await expect(world.client.skill("old").run(false)).rejects.toMatchObject({ code: "unknown_skill" });

  for (const _ of ["once", "again"]) expect((await agent.rollback({ idempotencyKey: "key" })).version).toBe(second);
  expect(await agent.session("main").run(false)).toBe("second");
  expect(await dormouse("rollback", "rolled")).toMatchObject({
    stdout: expect.stringContaining(first),
    stderr: expect.stringMatching(/warning: .*stateVersion 1.*migrated/),
  });
  expect(await world.client.skill("old").run(false)).toBe("first");
  expect((await agent.session("cron").get()).schedules).toMatchObject([{ name: "nightly" }]);
  expect((await dormouse("versions", "rolled")).stdout).toMatch(
    new RegExp(`^${third}.*\n${second}.*\n${first}.*current`),
  );

  await expect(agent.rollback()).rejects.toThrow(/no earlier version/);
  await expect(agent.rollback({ version: await deploy("another", "") })).rejects.toThrow(/no version/);
  await expect(world.client.agent("none").versions()).rejects.toMatchObject({ code: "unknown_agent" });
  expect(await agent.rollback({ version: third })).toMatchObject({ version: third, warnings: [] });
});

test("old versions go, but for one that an archived turn is on, until that has ended", async () => {
  const needed = await deploy("busy", "needed", { retention: { archiveAfter: "1ms" } });
  const session = world.client.agent("busy").session("main");
  const waiting = await session.send(true);
  await until(async () => (await session.get()).status === "archived");
  const versions = [];
  for (let count = 0; count <= DEPLOYS_KEPT; count++) versions.push(await deploy("busy", `v${count}`));
  await collected(versions[0]);
  expect(await bundles()).toEqual(expect.arrayContaining([needed, ...versions.slice(1)]));
  await crash(...world.fleet.services["pool-manager"]);
  await session.signal("go");
  expect((await endOf(world, waiting)).output).toBe("needed");
  await collected(needed);
  expect(await redis.hmget(`${AGENTS}versions`, needed, versions[0])).toEqual([null, null]);
});

test("a session that cannot be read keeps all its agent's versions, and a failed deploy's bundle goes", async () => {
  const old = await deploy("doubted", "old");
  await sendToSleep(world, world.client.agent("doubted").session("main"), true);
  const [key] = await redis.keys("*:session:default.doubted.*");
  await redis
    .multi()
    .hset(key.replace(":session:", ":snapshot:"), "data", "\x09?", "final", 1)
    .hset(key, "snapshotAt", 1)
    .exec();
  await deploy("doubted", "new");
  await forgetAllButCurrent("doubted");
  await until(() => redis.zscore(`${AGENTS}unused`, old));
  const before = await bundles();
  // The second is collected in a later round than one in which the old version was due.
  for (const word of ["broken", "twice"]) {
    await expect(world.deploy(`throw new Error("${word}"); export default {};`)).rejects.toThrow(word);
    await until(async () => (await bundles()).every((version) => before.includes(version)));
  }
  expect(await bundles()).toContain(old);
});

test("a bundle that is deployed again as it is being collected is whole", async () => {
  // From a file, its name would make each bundle a new one.
  const code = `module.exports = { default: { name: "raced", onTask: () => "back" } };`;
  const back = async () => (await world.client.deploy({ code })).version;
  for (let round = 0; round < 6; round++) {
    const version = await back();
    expect(await bundles()).toContain(version);
    await deploy("raced", "away");
    await forgetAllButCurrent("raced");
    await until(async () => (await redis.zscore(`${AGENTS}unused`, version)) || !(await bundles()).includes(version));
    if (round % 2) await until(async () => !(await redis.hexists(`${AGENTS}versions`, version)));
  }
  const version = await back();
  await deploy("raced", "away");
  // As the collector leaves it between forgetting a version and removing its object.
  await redis.set(`${AGENTS}removing:${version}`, 1, "PX", 500);
  expect(await back()).toBe(version);
  expect(await redis.exists(`${AGENTS}removing:${version}`)).toBe(0);
  expect(await world.client.agent("raced").session("main").run(false)).toBe("back");
});

test("agents that were stored with no index or history get both", async () => {
  const older = await deploy("elder", "older");
  await deploy("elder", "old", { skills: ["wisdom"] });
  const [store] = world.fleet.services["state-store"];
  await store.child.stop();
  const known = ["current", "versions", "deployed", "names"].map((name) => AGENTS + name);
  const added = (await redis.keys(`${AGENTS}*`)).filter((key) => !known.includes(key));
  await redis.del("dm1:tenants", "dm1:agents-indexed", ...added);
  await store.restart();
  expect(await world.client.skill("wisdom").run(false)).toBe("old");
  expect(await redis.smembers("dm1:tenants")).toEqual(["default"]);
  expect((await world.client.agent("elder").rollback()).version).toBe(older);
});
