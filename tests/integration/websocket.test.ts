import { once } from "node:events";
import { request } from "node:http";
import { json } from "node:stream/consumers";
import { afterAll, beforeAll, expect, test } from "vitest";
import { WebSocket } from "ws";
import { until } from "../support/fleet.ts";
import { historyOf, numberedText, type ProbeFleet, sessionPath, startProbeFleet } from "../support/probe.ts";
import { eventsUntil } from "../support/turns.ts";

const VALUE_BYTES = 1024 * 1024;
const OTHER_KEY = "the/other+tenant's=key-0123456789";
let probe: ProbeFleet;
beforeAll(async () => {
  probe = await startProbeFleet({ DORMOUSE_LIMITS_VALUE_BYTES: "1MiB", DORMOUSE_API_KEYS: `other:${OTHER_KEY}` });
  await probe.deploy(`export default { name: "waiter", onTask: (ctx) => ctx.waitFor("go") };`);
});
afterAll(() => probe?.stop());

const bearer = (key) => ({ headers: { authorization: `Bearer ${key}` } });
const dial = (...options) => new WebSocket(`${probe.fleet.url}/v1/ws`, ...options);
const to = (session_id, agent = "probe") => ({ agent, session_id });

async function connect({ onTestFinished }, socket = dial(bearer(probe.fleet.apiKey))) {
  const frames = [];
  const answers = new Map();
  socket.on("message", (data) => {
    const frame = JSON.parse(data);
    frames.push(frame);
    if (frame.type !== "event") answers.get(frame.id)?.(frame.body ?? frame.problem);
  });
  const closed = new Promise((resolve) => socket.on("close", resolve));
  await once(socket, "open");
  onTestFinished(() => socket.terminate());
  let lastId = 0;
  const answerTo = (id) => new Promise((resolve) => answers.set(id, resolve));
  const eventsOf = (id) => frames.filter((it) => it.type === "event" && it.id === id).map(({ event }) => event);
  return {
    socket,
    closed,
    answerTo,
    eventsOf,
    seen: (id, type) => until(() => eventsOf(id).find((event) => event.type === type), `${type} on ${id}`),
    ask(type, { id = ++lastId, ...fields }) {
      socket.send(JSON.stringify({ type, id, ...fields }));
      return answerTo(id);
    },
  };
}

const openRequests = async () =>
  (await probe.client.status()).services.find(({ service }) => service === "gateway").counts.open_requests;

test.concurrent("a slow subscriber is dropped, slows no turn, and resumes without a gap or a repeat", async (t) => {
  const slow = await connect(t);
  await slow.ask("follow", { id: "s", ...to("slow") });
  slow.socket.pause();
  const session = probe.session("slow");
  // More than the kernel's buffers hold.
  for (let turn = 0; turn < 16; turn++) await session.run({ emit: [turn, numberedText(900_000)] });
  await session.hibernate();
  await until(() => probe.logs.some(({ message }) => message === "dropped a WebSocket that stopped reading"));
  slow.socket.resume();
  expect(await slow.closed).toBe(4008);

  const [all, before] = [await historyOf(session), slow.eventsOf("s")];
  expect(before.length).toBeLessThan(all.length);
  const again = await connect(t);
  await again.ask("follow", { id: "s", ...to("slow"), after: before.at(-1).id });
  await until(() => again.eventsOf("s").at(-1)?.id === all.at(-1).id);
  expect([...before, ...again.eventsOf("s")]).toEqual(all);
});

test.concurrent("one connection sends to and follows many sessions, with the bodies of HTTP", async (t) => {
  const { ask, seen, eventsOf } = await connect(t);
  const ids = Array.from({ length: 20 }, (_, index) => `many/é ${index}`);
  const play = async (id) => {
    expect(await ask("follow", { id, ...to(id) })).toEqual({});
    const task = await ask("send", { ...to(id), input: { emit: [id], hibernate: true }, wait: "30s" });
    expect(task).toMatchObject({ status: "completed", output: { turn: 1, session: id } });
    expect(task).toEqual(await probe.client.task(task.task_id));
    await seen(id, "session.hibernated");
    // A dispatch that is repeated after a time-out wakes the session once more, and it stays awake.
    const history = await eventsUntil(probe.session(id), "session.hibernated");
    expect(eventsOf(id).slice(0, history.length)).toEqual(history);
  };
  await Promise.all(ids.map(play));

  const [left, kept] = ids;
  const count = eventsOf(left).length;
  await ask("unfollow", { subscription: left });
  for (const id of [left, kept]) await ask("send", { ...to(id), input: { fail: "no" }, wait: "30s" });
  await seen(kept, "task.failed");
  expect(eventsOf(left)).toHaveLength(count);
});

test.concurrent("tasks to one session keep their order, past large inputs and a refusal", async (t) => {
  const { ask } = await connect(t);
  const inputs = Array.from({ length: 30 }, (_, index) => ({ padding: "x".repeat(index % 10 ? index : 900_000) }));
  inputs[15] = { padding: "x".repeat(VALUE_BYTES) };
  const tasks = await Promise.all(inputs.map((input) => ask("send", { ...to("order"), input, wait: "30s" })));
  expect(tasks.splice(15, 1)).toMatchObject([{ status: 413, code: "limit_exceeded" }]);
  expect(tasks.map(({ output }) => output.turn)).toEqual(tasks.map((_, index) => index + 1));
});

test.concurrent("an idempotency key means the same as over HTTP", async (t) => {
  const { ask } = await connect(t);
  const keyed = (input) => probe.post("keyed", input, "?wait=30s", { "idempotency-key": "k" });
  const { body: first } = await keyed(1);
  expect(await ask("send", { ...to("keyed"), input: 1, idempotency_key: "k", wait: "30s" })).toEqual(first);
  expect(await ask("send", { ...to("keyed"), input: 2, idempotency_key: "k" })).toEqual((await keyed(2)).body);
});

test.concurrent("a waiting task can be signalled, refuse another, or be cancelled", async (t) => {
  const { ask } = await connect(t);
  const session = to("w", "waiter");
  const waiting = ask("send", { ...session, input: null, wait: "30s" });
  expect(await ask("send", { ...session, input: null, busy: "reject" })).toMatchObject({ code: "session_busy" });
  const { sender } = await ask("signal", { ...session, name: "go", data: 7 });
  expect((await waiting).output).toEqual({ data: 7, sender });

  const { task_id } = await ask("send", { ...session, input: null });
  expect((await ask("get", { task_id, wait: "10ms" })).status).toMatch(/queued|running|waiting/);
  expect(await ask("cancel", { task_id })).toMatchObject({ task_id, status: "cancelled" });
});

test.concurrent("a browser's key travels as a subprotocol, is not sent back, and reaches only its tenant", async (t) => {
  const offer = (key) => dial([`key.${Buffer.from(key).toString("base64url")}`, "dormouse"]);
  const [own, other] = [await connect(t, offer(probe.fleet.apiKey)), await connect(t, offer(OTHER_KEY))];
  expect(own.socket.protocol).toBe("dormouse");
  const { task_id } = await own.ask("send", { ...to("browser"), input: null });
  expect(await other.ask("get", { task_id })).toMatchObject({ code: "not_found" });
  expect(await other.ask("follow", to("browser"))).toMatchObject({ code: "unknown_agent" });

  for (const open of [dial, () => dial(bearer("wrong")), () => offer("wrong")]) {
    const [, response] = await once(open(), "unexpected-response");
    expect([response.statusCode, await json(response)]).toMatchObject([401, { code: "unauthorized" }]);
  }
});

test.concurrent("a bad frame gets a problem, and only one that is too large ends the connection", async (t) => {
  const { ask, answerTo, socket, closed } = await connect(t);
  for (const [data, detail] of [
    ["{", "not valid JSON"],
    ["null", "expected object"],
    [Buffer.from("{}"), "binary"],
  ]) {
    socket.send(data);
    expect(await answerTo(null)).toMatchObject({ status: 400, detail: expect.stringContaining(detail) });
  }
  await ask("follow", { id: "taken", ...to("bad") });
  for (const [type, fields, detail] of [
    ["dance", {}, "frame.type"],
    ["send", to("bad"), "frame.input"],
    ["send", { ...to("bad"), input: 1, wait: "6m" }, "at most 5m"],
    ["send", { ...to("bad", "nobody"), input: 1 }, "no agent named"],
    ["send", { ...to("x".repeat(257)), input: 1 }, "sessionIdBytes"],
    ["cancel", { task_id: "nonsense" }, "no task"],
    ["follow", { ...to("bad"), after: 99 }, "no event 99"],
    ["follow", { id: "taken", ...to("bad") }, "exists already"],
  ])
    expect((await ask(type, fields)).detail).toContain(detail);
  socket.send("x".repeat(2 * VALUE_BYTES));
  expect(await closed).toBe(1009);
});

test.concurrent("a request that offers HTTP/2 is still a plain request", async () => {
  const headers = { ...bearer(probe.fleet.apiKey).headers, connection: "Upgrade", upgrade: "h2c" };
  const sent = request(`${probe.fleet.url}${sessionPath("h2c")}/tasks?wait=30s`, { method: "POST", headers });
  const [response] = await once(sent.end('{"input":{"echo":"read"}}'), "response");
  expect((await json(response)).output).toBe("read");
  expect((await probe.request("GET", "/v1/ws")).body.detail).toContain("WebSocket handshake");
});

test("subscriptions and unanswered frames are bounded", async (t) => {
  const { ask } = await connect(t);
  await Promise.all(Array.from({ length: 1000 }, (_, index) => ask("follow", { id: `f${index}`, ...to("bound") })));
  expect(await ask("follow", to("bound"))).toMatchObject({ code: "limit_exceeded" });
  await ask("unfollow", { subscription: "f0" });
  expect(await ask("follow", to("bound"))).toEqual({});

  const { task_id } = await ask("send", { ...to("bound", "waiter"), input: null });
  const large = { ...to("large", "waiter"), input: "x".repeat(900_000), wait: "1m" };
  const refused = { code: "unavailable", detail: expect.stringContaining("unanswered") };
  expect(await Promise.race(Array.from({ length: 5 }, () => ask("send", large)))).toMatchObject(refused);
  for (let count = 4; count < 1000; count++) void ask("get", { task_id, wait: "1m" });
  expect(await ask("get", { task_id })).toMatchObject(refused);
});

test("a stopping gateway answers what it has taken, then closes, and waits for no deaf peer", async (t) => {
  await probe.fleet.add("monitor");
  await until(async () => (await openRequests()) <= 1, "closed connections to give up their requests");
  const [{ ask, seen, closed }, deaf] = [await connect(t), await connect(t)];
  deaf.socket.pause();
  await ask("follow", { id: "s", ...to("stop", "waiter") });
  const waiting = ask("send", { ...to("stop", "waiter"), input: null, wait: "5m" });
  await seen("s", "task.running");
  const [{ child }] = probe.fleet.services.gateway;
  child.kill("SIGTERM");
  expect((await waiting).status).toMatch(/running|waiting/);
  expect(await closed).toBe(1001);
  expect((await child.exited).code).toBe(0);
});
