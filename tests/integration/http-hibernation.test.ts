import { afterAll, beforeAll, expect, test } from "vitest";
import { until } from "../support/fleet.ts";
import { historyOf, type ProbeFleet, sessionPath, startProbeFleet } from "../support/probe.ts";

let probe: ProbeFleet;

beforeAll(async () => {
  probe = await startProbeFleet({ DORMOUSE_NODE_MAX_AWAKE_SESSIONS: "2" });
});
afterAll(() => probe?.stop());

const statusOf = async (id) => (await probe.session(id).get()).status;
const storyOf = async (session) =>
  (await historyOf(session))
    .filter(({ type }) => /^session|completed/.test(type))
    .map(({ type, data }) => data.reason ?? type);

test("a session hibernates on request and wakes with its state", async () => {
  const session = probe.session("asked");
  await session.run(1);
  expect(await statusOf("asked")).toBe("awake");
  const asleep = await session.hibernate();
  expect(await session.hibernate()).toEqual(asleep);
  expect((await session.run(1)).turn).toBe(2);
  await session.hibernate();
  const once = ["session.awake", "task.completed", "request"];
  expect(await storyOf(session)).toEqual([...once, ...once]);
});

test("a request in the middle of a turn waits for it and for the tasks behind it", async () => {
  const session = probe.session("working");
  await session.send({ hold: "working" });
  await session.send(2);
  const release = await probe.held("working");
  const early = await probe.request("POST", `${sessionPath("working")}/hibernate?wait=1ms`);
  expect(early).toMatchObject({ status: 202, body: { status: "awake", unfinished_tasks: 2 } });
  const patient = probe.request("POST", `${sessionPath("working")}/hibernate`);
  release();
  expect(await patient).toMatchObject({ status: 200, body: { status: "hibernated", unfinished_tasks: 0 } });
  expect(await storyOf(session)).toEqual(["session.awake", "task.completed", "task.completed", "request"]);
});

test("ctx.hibernate() takes effect when its turn has ended", async () => {
  const session = probe.session("willing");
  await session.run({ hibernate: true });
  expect(await storyOf(session)).toEqual(["session.awake", "task.completed", "agent"]);
  expect((await session.run({ hibernate: true })).turn).toBe(2);
});

test("a session hibernates after its agent's idleTimeout", async () => {
  await probe.deploy(probe.sourceOf("drowsy", { idleTimeout: "50ms" }));
  const session = probe.client.agent("drowsy").session("s");
  await session.run(1);
  expect(await storyOf(session)).toEqual(["session.awake", "task.completed", "idle"]);
  expect((await session.run({ hibernate: true })).turn).toBe(2);
});

test("past node.maxAwakeSessions the longest idle session hibernates, never one at work", async () => {
  await until(async () => (await probe.client.agent("probe").sessions({ status: "awake" })).items.length === 0);
  const output = probe.session("at work").run({ hold: "full" });
  const release = await probe.held("full");
  await probe.session("older").run(1);
  await probe.session("newer").run(1);
  expect(await storyOf(probe.session("older"))).toEqual(["session.awake", "task.completed", "capacity"]);
  expect([await statusOf("at work"), await statusOf("newer")]).toEqual(["awake", "awake"]);
  release();
  expect((await output).turn).toBe(1);
  expect((await probe.session("older").run(1)).turn).toBe(2);
});
