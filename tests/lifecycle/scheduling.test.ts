import { writeFile } from "node:fs/promises";
import { decode } from "@msgpack/msgpack";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { bundleAgent } from "../../libs/bundler/bundle.ts";
import { Client } from "../../libs/client/index.ts";
import { connectToNats } from "../bench/systems/dormouse-fleet.ts";
import { startFleet, until } from "../support/fleet.ts";
import { untilCounts } from "../support/pools.ts";
import { deployTurn, eventsUntil } from "../support/turns.ts";

const OTHER_KEY = "the-other-tenants-key-0123456789";
let world;
let other;
let nats;
/** The LIFECYCLE stream's messages. */
const heard = [];

beforeAll(async () => {
  const env = {
    DORMOUSE_API_KEYS: `other:${OTHER_KEY}`,
    DORMOUSE_SANDBOX_MIN_IDLE: "1",
    DORMOUSE_CODE_SANDBOX_MIN_IDLE: "0",
  };
  world = await startFleet({ counts: { "pool-manager": 0 }, env });
  nats = await connectToNats(world.fleet);
  nats.subscribe("dormouse.lifecycle.>", {
    callback: (_, { subject, data }) => heard.push({ subject, ...(decode(data) as object) }),
  });
  other = new Client({ url: world.fleet.url, apiKey: OTHER_KEY });
});

afterEach(async () => {
  await Promise.all(world.fleet.services["pool-manager"].splice(0).map(({ child }) => child.stop()));
});

afterAll(async () => {
  await nats?.close();
  await world?.stop();
});

const addNode = (env = {}) => world.fleet.add("pool-manager", env);
const statusOf = async (session) => (await session.get()).status;
const outputOf = async (client, { task_id }) => (await client.task(task_id, { wait: "100s" })).output;
const reasonsOf = (agent, id, type) =>
  heard.filter((it) => it.agent === agent && it.session_id === id && it.type === type).map(({ data }) => data.reason);
const fetchInput = (_, { get, input }) => get(input);

test.for([
  ["for room on a node", { DORMOUSE_NODE_MAX_AWAKE_SESSIONS: "1" }],
  ["for a node's slots", { DORMOUSE_NODE_MAX_TURNS: "1" }],
] as const)(
  "tasks that wait %s are accepted and all run, one tenant's one ahead of another's many",
  async ([, env], context) => {
    await addNode(env);
    const { name, api, sessionOf } = await deployTurn(world, context, fetchInput);
    const source = `export default { name: "few", egress: ["${api.host}"], onTask: async () => (await fetch("${api.url}/few")).text() };`;
    const file = `${world.folder}/few.ts`;
    await writeFile(file, source);
    await other.deploy(await bundleAgent(file));

    const receipts = [await sessionOf("first").send("/held")];
    const { response } = await api.arrival("/held");
    receipts.push(
      ...(await Promise.all(Array.from({ length: 40 }, (_, index) => sessionOf(`s${index}`).send("/many")))),
    );
    const few = await other.agent("few").session("only").send(null);
    receipts.push(await sessionOf("first").send("/awake"));
    expect(api.arrivals).toHaveLength(1);
    if ("DORMOUSE_NODE_MAX_AWAKE_SESSIONS" in env) {
      await until(() => reasonsOf(name, "s0", "session.unplaced").includes("no-room"));
      expect(heard).toContainEqual(expect.objectContaining({ subject: "dormouse.lifecycle._._._", type: "node.full" }));
    }
    response.end("done");

    expect(await outputOf(other, few)).toBe("/few 1");
    for (const receipt of receipts) expect(await outputOf(world.client, receipt)).toBeTypeOf("string");
    expect(api.arrivals).toHaveLength(43);
    expect(api.arrivals.findIndex(({ path }) => path === "/few")).toBeLessThan(10);
  },
);

test("a full node's sessions go to one with room", async (context) => {
  await Promise.all([addNode({ DORMOUSE_NODE_MAX_AWAKE_SESSIONS: "1" }), addNode()]);
  const { api, sessionOf } = await deployTurn(world, context, fetchInput);
  await Promise.all(Array.from({ length: 12 }, (_, index) => sessionOf(`s${index}`).send("/held")));
  await api.arrival("/held", 12);
  const nodes = (await world.client.status()).services.filter(({ service }) => service === "pool-manager");
  expect(Math.max(...nodes.map(({ counts }) => counts.awake_sessions))).toBeGreaterThanOrEqual(11);
  for (const { response } of api.arrivals) response.end();
});

test("a kept session outlasts idleness and a wait, moves when its node goes, and sleeps on request", async (context) => {
  const first = await addNode();
  const settings = { keepAwake: ["main"], idleTimeout: "10ms" };
  const { name, session, sessionOf } = await deployTurn(world, context, (ctx) => ctx.waitFor("go"), settings);
  await session.send(null);
  await eventsUntil(session, "task.waiting");
  await sessionOf("plain").send(null);
  await until(() => reasonsOf(name, "plain", "session.hibernated").includes("waiting"));
  await untilCounts(world, { awake_sessions: 1, kept_awake_sessions: 1 });

  const second = await addNode();
  await first.child.stop();
  await until(() => reasonsOf(name, "main", "session.awake").includes("timer"));
  const logged = world.logs.length;
  second.child.kill("SIGKILL");
  // The next node comes only after the first try has found no room.
  await until(() => JSON.stringify(world.logs.slice(logged)).includes("a node is lost"));
  await addNode();
  await until(() => reasonsOf(name, "main", "session.awake").includes("keep-awake"));
  await session.signal("go", 1);
  await eventsUntil(session, "task.completed");
  await session.hibernate();
  await until(() => reasonsOf(name, "main", "session.hibernated").length > 1);
  expect(reasonsOf(name, "main", "session.hibernated")).toEqual(["drain", "request"]);
});

test("a drain lets a turn run for node.drainTime, and then hands it on", async (context) => {
  const leaving = await addNode({ DORMOUSE_NODE_DRAIN_TIME: "1s" });
  const { api, session } = await deployTurn(world, context, async (_, { post, get }) => [
    await post("/once"),
    await get("/held"),
  ]);
  const receipt = await session.send(null);
  await api.arrival("/held");
  await addNode();
  const askedAt = Date.now();
  leaving.child.kill("SIGTERM");
  (await api.arrival("/held", 2)).response.end("elsewhere");
  expect(Date.now() - askedAt).toBeGreaterThanOrEqual(1000);
  expect(await outputOf(world.client, receipt)).toEqual(["/once 1", "elsewhere"]);
});

test("a run of prewarming happens once, for existing sessions, and ends with the deploy that drops it", async () => {
  await Promise.all([addNode({ DORMOUSE_SANDBOX_REAP_TIME: "1s" }), world.fleet.add("scheduler")]);
  const deploy = (prewarm?) =>
    world.deploy(
      `export default { ...${JSON.stringify({ name: "early", idleTimeout: "10ms", prewarm })}, onTask() {} };`,
    );
  const sessionOf = (id) => world.client.agent("early").session(id);
  await deploy();
  for (const id of ["a", "b"]) await sessionOf(id).run(null);
  await untilCounts(world, { awake_sessions: 0, used_sandboxes: 0, idle_sandboxes: 1 });

  const yearly = { cron: "0 0 1 1 *", for: "400d", sessions: ["a", "b", "nobody"], codeSandboxes: 2 };
  await deploy({ yearly });
  await untilCounts(world, { kept_awake_sessions: 2, used_sandboxes: 1, idle_code_sandboxes: 2 });
  await expect(sessionOf("nobody").get()).rejects.toMatchObject({ code: "not_found" });
  const runs = () => heard.filter(({ type }) => type === "agent.prewarmed").map(({ data }) => data.name);
  await until(() => runs().length > 0);

  await sessionOf("b").hibernate();
  await Promise.all(world.fleet.services.scheduler.map((scheduler) => scheduler.restart()));
  // A scheduler goes through the runs in order, so once the second is done the first has been seen.
  await deploy({ yearly, later: { cron: "0 0 1 1 *", for: "400d" } });
  await until(() => runs().includes("later"));
  expect(runs()).toEqual(["yearly", "later"]);
  expect([await statusOf(sessionOf("a")), await statusOf(sessionOf("b"))]).toEqual(["awake", "hibernated"]);
  expect(reasonsOf("early", "a", "session.awake")).toEqual([undefined, "prewarm"]);

  await deploy();
  await untilCounts(world, { awake_sessions: 0, used_sandboxes: 0, idle_code_sandboxes: 0 });
});
