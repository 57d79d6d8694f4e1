import { execFile } from "node:child_process";
import { once } from "node:events";
import { readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { Redis } from "ioredis";
import { pino } from "pino";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { WebSocket } from "ws";
import { Bus } from "../../libs/bus/bus.ts";
import { Calls } from "../../libs/bus/calls.ts";
import { Client } from "../../libs/client/index.ts";
import { decode, encode } from "../../libs/protocol/codec.ts";
import { DEFAULT_LIMITS } from "../../libs/protocol/limits.ts";
import { ROUTING_SUBJECT } from "../../libs/protocol/routing.ts";
import { freshTaskKey } from "../../libs/protocol/task-key.ts";
import { Scripts } from "../../services/state-store/scripts.ts";
import { Router } from "../../services/state-store/skills/router.ts";
import { connectToNats } from "../bench/systems/dormouse-fleet.ts";
import { startFleet, until } from "../support/fleet.ts";
import { crash, endOf, reaches, sendToSleep } from "../support/waiting.ts";

let world;
let redis;
beforeAll(async () => {
  world = await startFleet({ counts: { gateway: 2, "state-store": 2 } });
  redis = new Redis(world.fleet.redis.url).on("error", () => {});
});
afterAll(() => {
  redis?.disconnect();
  return world?.stop();
});

/** Does what its input says, and notes it. Sent as source text. */
async function onTask(ctx, { note, wait, call, calls, send, input = {}, options }) {
  ctx.state.notes = [...(ctx.state.notes ?? []), ...(note === undefined ? [] : [note])];
  if (wait) await ctx.waitFor("go");
  if (send) return ctx.send({ skill: send }, input, options);
  if (calls) return ctx.map(calls, (note) => ctx.call({ skill: call }, { note }), { concurrency: 4 });
  return call ? ctx.call({ skill: call }, input, options).catch(({ code }) => code) : ctx.sessionId;
}

/** An agent whose skill has its name, unless `settings` say otherwise. */
async function hire(name, settings = {}) {
  await world.deploy(
    `export default { ...${JSON.stringify({ name, skills: [name], ...settings })}, onTask: ${onTask} };`,
  );
  const agent = world.client.agent(name);
  const sessions = async () => (await agent.sessions()).items;
  const notesOf = async ({ session_id }) => (await agent.session(session_id).get()).state?.notes ?? [];
  const notes = async () => (await Promise.all((await sessions()).map(notesOf))).flat().sort();
  return { ...agent, sessions, notes, skill: world.client.skill(name) };
}

/** Chooses workers as a state-store does, and sends them nothing. */
async function routerFor(skill) {
  const context = { config: { limits: DEFAULT_LIMITS }, bus: { publish() {} }, log: pino({ level: "silent" }) };
  const router = new Router(context, new Scripts(redis, (await world.client.status()).partitions), () => false);
  return async (key = freshTaskKey()) => (await router.route({ tenant: "default", skill, key })).address;
}

const post = (body, key?) => world.request("POST", "/v1/tasks", body, key && { "idempotency-key": key });
const tokenOf = (id) => Buffer.from(id).toString("base64url");

/** Makes a sleeping session's next wake fail. Gives what mends it. */
async function damage(name, id) {
  const session = world.client.agent(name).session(id);
  await session.hibernate();
  const [key] = await redis.keys(`*:session:default.${name}.${tokenOf(id)}`);
  const snapshot = key.replace(":session:", ":snapshot:");
  await redis.multi().hset(snapshot, "data", "\x09unreadable", "final", 1).hset(key, "snapshotAt", 1).exec();
  return async () => {
    await redis.multi().del(snapshot).hdel(key, "snapshotAt").exec();
    await session.retry();
  };
}

describe.concurrent("tasks that name a skill", () => {
  test("go to a free worker, awake if possible, and never to a customer's session", async () => {
    const { skill, session } = await hire("order");
    for (const id of ["alice", "worker-1", `worker-${"0".repeat(24)}`]) await session(id).run({});
    const first = await skill.send({ wait: true });
    const second = await skill.run({});
    expect([first.session_id, second]).toEqual(Array(2).fill(expect.stringMatching(/^worker-(?!0{24})\w{24}$/)));
    expect(second).not.toBe(first.session_id);
    await session(first.session_id).signal("go");
    await endOf(world, first);
    expect(await skill.run({})).toBe(first.session_id);
    await session(first.session_id).hibernate();
    expect(await skill.run({})).toBe(second);
    expect(await world.client.skill("order", { sessionId: "alice" }).run({})).toBe("alice");
    await session(second).hibernate();
    expect(await skill.run({})).toBe(second);
  });

  test("stay out of a deleted worker's id, also one that was routed before somebody took the id", async () => {
    const { skill, session } = await hire("takeover");
    const done = await post({ skill: "takeover", input: {} }, "done");
    const worker = session(done.body.session_id);
    await endOf(world, done.body);
    await hire("takeover", { workers: { max: 1 } });
    const waiting = await skill.send({ wait: true });
    const refused = { skill: "takeover", input: { note: "task" }, busy: "reject" };
    expect((await post(refused, "routed")).body.code).toBe("session_busy");
    await world.client.cancel(waiting.task_id);
    await worker.delete();
    await worker.run({ note: "customer" });

    const moved = await post(refused, "routed");
    expect((await endOf(world, moved.body)).output).not.toBe(done.body.session_id);
    expect(await skill.run({})).toBe(moved.body.session_id);
    expect((await worker.get()).state.notes).toEqual(["customer"]);
    expect((await post({ skill: "takeover", input: {} }, "done")).status).toBe(410);
  });

  test("spread in a burst, through two gateways and two state-stores", async () => {
    const { sessions } = await hire("burst", { workers: { max: 9, sessions: ["named"] } });
    const skills = world.fleet.urls.map((url) => new Client({ url, apiKey: world.fleet.apiKey }).skill("burst"));
    await Promise.all(Array.from({ length: 100 }, (_, index) => skills[index % 2].send({ wait: true })));
    expect((await sessions()).map(({ unfinished_tasks }) => unfinished_tasks)).toEqual(Array(10).fill(10));
  });

  test("make no more than the maximum when two state-stores see room at once", async () => {
    await hire("single", { workers: { max: 1 } });
    const routers = [await routerFor("single"), await routerFor("single")];
    // On one connection, both reads come before either write.
    const [first, second] = await Promise.all(routers.map((route) => route()));
    expect(second).toBe(first);
  });

  test("lose no free worker to a repeat in their batch", async () => {
    await hire("repeated", { workers: { max: 3 } });
    const route = await routerFor("repeated");
    const [a, b, c] = Array.from({ length: 3 }, () => freshTaskKey());
    // The first is a batch by itself.
    const chosen = await Promise.all([a, a, a, b, b, c].map((key) => route(key)));
    expect(new Set(chosen).size).toBe(3);
    expect([chosen[1], chosen[4]]).toEqual([chosen[0], chosen[3]]);
  });

  test("find a new worker however many have become faulty", async () => {
    await hire("frail", { workers: { max: 1 } });
    const route = await routerFor("frail");
    const chosen = new Set();
    while (chosen.size < 70) {
      const address = await route();
      expect(chosen).not.toContain(address);
      chosen.add(address);
      const names = await redis.zrange("dm1:agents:{default}:workers:frail", 0, -1);
      const [prefix] = names.find((name) => name.endsWith(address)).split(" ");
      await redis.hset(`${prefix}session:${address}`, "fault", "{}");
    }
  });

  test("wake an archived worker, and leave one whose archive is lost", async () => {
    const { skill, session } = await hire("cold", { retention: { archiveAfter: "1ms" } });
    const worker = await skill.run({});
    const archive = async () => {
      await session(worker).hibernate();
      await until(async () => (await world.client.agent("cold").sessions({ status: "archived" })).items.length);
    };
    await archive();
    expect(await skill.run({})).toBe(worker);
    await archive();
    const paths = await until(() => readdir(world.folder, { recursive: true }).catch(() => undefined));
    await rm(
      join(
        world.folder,
        paths.find((path) => path.endsWith("/sessions/cold")),
      ),
      { recursive: true },
    );
    expect(await skill.run({})).not.toBe(worker);
  });

  test("keep to their key, whatever has changed", async () => {
    const { notes } = await hire("keyed");
    const body = { skill: "keyed", input: { note: "once" } };
    const replies = await Promise.all(Array.from({ length: 10 }, () => post(body, "key")));
    await endOf(world, replies[0].body);
    await hire("keyed", { skills: [] });
    replies.push(await post(body, "key"));
    expect(new Set(replies.map(({ body }) => body.task_id)).size).toBe(1);
    expect((await post({ ...body, input: {} }, "key")).status).toBe(422);
    expect((await post(body, "other")).body).toMatchObject({ status: 404, code: "unknown_skill" });
    expect(await notes()).toEqual(["once"]);
  });

  test("are shared by the agents that have the skill, and stick to the one that has the session", async () => {
    await hire("pool-a", { skills: ["pool é *"], workers: { max: 1 } });
    await (await hire("pool-b", { skills: ["pool é *"], workers: { max: 1 } })).session("bob").run({});
    const agentFor = async (sessionId?) =>
      (await world.client.skill("pool é *", { sessionId }).send({ wait: true })).agent;
    expect([await agentFor(), await agentFor(), await agentFor("bob"), await agentFor("new")]).toEqual([
      "pool-a",
      "pool-b",
      "pool-b",
      "pool-a",
    ]);
  });

  test("are refused with the cause", async () => {
    await hire("nobody", { workers: { max: 0 } });
    const codeOf = async (body) => (await post({ skill: "nobody", input: {}, ...body })).body.code;
    expect(await codeOf({})).toBe("no_worker");
    expect(await codeOf({ session_id: "" })).toBe("invalid_request");
    expect(await codeOf({ session_id: "x".repeat(300) })).toBe("limit_exceeded");
    expect(await codeOf({ skill: undefined })).toBe("invalid_request");
  });

  test("leave a faulty worker, which never runs a late copy", async () => {
    const { skill, session, notes } = await hire("faulty");
    const worker = await skill.run({});
    const mend = await damage("faulty", worker);
    const moved = await skill.sendAndWait({ note: "moved" });
    expect(moved).toMatchObject({ status: "completed", session_id: expect.not.stringContaining(worker) });
    expect((await session(worker).get()).status).toBe("faulty");
    await mend();

    // The message that was sent to it first, as JetStream would deliver it again.
    const nats = await connectToNats(world.fleet);
    const [, , key] = moved.task_id.split(".");
    const notices = nats.subscribe("dormouse.internal.v1.gateway.late", { max: 1 });
    const copy = [1, key, moved.trace_id, Buffer.from('{"note":"moved"}'), "late", 1, false, null];
    nats.publish(`dormouse.submit.default.faulty.${tokenOf(worker)}`, encode(copy));
    for await (const { data } of notices) expect(decode(data).verdict.code).toBe("task_deleted");
    await nats.close();
    expect(await notes()).toEqual(["moved"]);
  });

  test("stay with a worker that accepted them before it became faulty", async () => {
    const { skill, session, sessions } = await hire("kept");
    const send = (input) => skill.send(input, { idempotencyKey: "key" });
    const task = await send({ wait: true });
    await reaches(world, task, "waiting");
    const mend = await damage("kept", task.session_id);
    expect(await send({ wait: true })).toMatchObject({ task_id: task.task_id, status: "waiting" });
    await expect(send({})).rejects.toMatchObject({ code: "idempotency_conflict" });
    // As the courier asks when the outbox delivers an agent's task again.
    const bus = await Bus.connect(world.fleet.nats.url, "test", pino({ level: "silent" }));
    const refusedBy = `default.kept.${tokenOf(task.session_id)}`;
    const request = { tenant: "default", skill: "kept", key: task.task_id.split(".")[2], code: "session_faulty" };
    const route = await new Calls(bus).to(ROUTING_SUBJECT, "state-store", 50_000).reroute({ ...request, refusedBy });
    await bus.close();
    expect(route.address).toBe(refusedBy);
    expect(await sessions()).toHaveLength(1);
    await mend();
    await session(task.session_id).signal("go");
    expect((await endOf(world, task)).status).toBe("completed");
  });

  test("come by WebSocket, NATS and the command too", async () => {
    const { notes } = await hire("ways", { workers: { max: 0, sessions: ["only"] } });
    const { url, apiKey } = world.fleet;
    const socket = new WebSocket(`${url}/v1/ws`, { headers: { authorization: `Bearer ${apiKey}` } });
    await once(socket, "open");
    socket.send(JSON.stringify({ type: "send", id: 1, skill: "ways", input: { note: "socket" }, wait: "50s" }));
    expect(JSON.parse((await once(socket, "message"))[0]).body.output).toBe("only");
    socket.close();

    const nats = await connectToNats(world.fleet);
    const receipts = nats.subscribe("dormouse.receipts.default.mine")[Symbol.asyncIterator]();
    const publish = async (fields) => {
      nats.publish("dormouse.skills.default", JSON.stringify({ skill: "ways", receipt: "mine", ...fields }));
      return (await receipts.next()).value.json();
    };
    const task = { input: { note: "nats" }, idempotency_key: "key" };
    expect((await publish(task)).task_id).toBe((await publish(task)).task_id);
    expect((await publish({ input: {} })).error.message).toMatch(/idempotency_key/);
    await nats.close();

    const args = [
      "dist/libs/cli/main.js",
      "send",
      "--url",
      url,
      "--skill",
      "ways",
      "--json-input",
      '{"note":"command"}',
    ];
    const env = { ...process.env, DORMOUSE_API_KEY: apiKey };
    expect((await promisify(execFile)(process.execPath, args, { env })).stdout).toBe("only\n");
    expect(await notes()).toEqual(["command", "nats", "socket"]);
  });
});

describe.concurrent("calls that name a skill", () => {
  test("reach only the agents in `calls`", async () => {
    await hire("a-secret", { skills: ["help", "secret"] });
    const helper = await hire("helper", { skills: ["help"] });
    const boss = (await hire("boss", { calls: ["helper"] })).session("main");
    const worker = await boss.run({ call: "help" });
    expect(await helper.sessions()).toMatchObject([{ session_id: worker }]);
    expect((await boss.run({ send: "help" })).sessionId).toBe(worker);
    expect(await boss.run({ call: "help", options: { session: "alice" } })).toBe("alice");
    expect(await boss.run({ call: "secret" })).toBe("forbidden");
    expect(await boss.run({ call: "none" })).toBe("unknown_skill");
    const mend = await damage("helper", worker);
    expect(await boss.run({ call: "help" })).toMatch(new RegExp(`^worker-(?!${worker.slice(7)})`));
    await mend();
  });

  test("go to another worker than the caller, and a cycle is found if there is none", async () => {
    const { skill } = await hire("self", { calls: ["self"], workers: { max: 2 } });
    const task = await skill.sendAndWait({ call: "self" });
    expect(task.output).toMatch(/^worker-/);
    expect(task.output).not.toBe(task.session_id);
    const nested = await skill.run({ call: "self", input: { call: "self" } });
    expect(nested).toBe("call_cycle");
  });

  test("are cancelled with their caller, and their routes then expire", async () => {
    const { sessions } = await hire("slow");
    const boss = (await hire("impatient", { calls: ["slow"] })).session("main");
    const task = await sendToSleep(world, boss, { call: "slow", input: { wait: true } });
    await until(async () => (await sessions())[0]?.unfinished_tasks === 1);
    const keys = await redis.keys("*:route:*");
    const routes = await redis.mget(keys);
    const key = keys.find((_, index) => routes[index].includes("default.slow."));
    expect(await redis.ttl(key)).toBe(-1);
    expect((await world.client.cancel(task.task_id)).status).toBe("cancelled");
    expect(await sessions()).toMatchObject([{ unfinished_tasks: 0 }]);
    await until(async () => (await redis.ttl(key)) > 0);
  });
});

test("routed tasks and calls run once each under kills", async () => {
  const { skill, notes } = await hire("steady", { workers: { max: 4 } });
  const boss = (await hire("driver", { calls: ["steady"] })).session("main");
  const numbered = (word) => Array.from({ length: 60 }, (_, index) => `${word} ${index}`);
  const direct = (async () => {
    for (const note of numbered("task")) await skill.run({ note });
  })();
  const calls = boss.run({ call: "steady", calls: numbered("call") });
  const { services, redis: server } = world.fleet;
  for (const members of [services["state-store"], [...services["pool-manager"], ...services.gateway], [server]]) {
    const before = (await notes()).length;
    await until(async () => (await notes()).length > Math.min(before, 119));
    await crash(...members);
  }
  await Promise.all([direct, calls]);
  expect(await notes()).toEqual([...numbered("call"), ...numbered("task")].sort());
});
