import { expect, it } from "vitest";
import { checkReplay } from "./check-replay.ts";
import { agentFile, worldOf } from "./test-agents.ts";

const cutsWith = (cuts, outcome) => cuts.filter((cut) => cut.outcome === outcome).map(({ record }) => record);

it("passes a turn that uses time, chance, steps, waits and calls, and asks the handlers once", async (test) => {
  const onTask = async (ctx) => {
    const headers = { "idempotency-key": crypto.randomUUID() };
    await (await fetch("https://api.example/pay", { method: "POST", headers, body: String(Math.random()) })).text();
    ctx.emit("paid", Date.now());
    await ctx.sleep("1d");
    const [{ data }, echo] = await Promise.all([ctx.waitFor("approval"), ctx.call("echo", Date.now())]);
    ctx.state.last = [data, echo, Date.now(), await ctx.step("roll", () => Math.random())];
    return data;
  };
  let requests = 0;
  const world = await worldOf(test, onTask, {
    fetch: () => new Response(String(++requests)),
    others: [await agentFile(test, { name: "echo", onTask: (_ctx, input) => input })],
    settings: { calls: ["echo"] },
  });
  const session = world.session();
  const during = () => world.clock.advance("2d").then(() => session.signal("approval", "yes"));
  const { task, cuts } = await checkReplay(session, null, { during });
  expect([task.output, requests]).toEqual(["yes", 1]);
  expect(cutsWith(cuts, "same")).toHaveLength(cuts.length);
  expect(cutsWith(cuts, "same")).toEqual(expect.arrayContaining(["suspended", "signalled", "stepped: step roll#1"]));
});

it("reports unknown outcomes, dropped responses and steps with a new result, and does not fail them", async (test) => {
  const onTask = async (ctx) => {
    const pid = await ctx.step("pid", () => process.pid);
    await (await fetch("https://api.example/pay", { method: "POST" })).text();
    return pid;
  };
  const streaming = async (ctx) => {
    for await (const chunk of (await fetch("https://api.example/")).body) await ctx.step("note", () => chunk.length);
  };
  const fetch = () => new Response("text");
  const { cuts } = await checkReplay((await worldOf(test, onTask, { fetch })).session(), null);
  expect(cutsWith(cuts, "step_changed")).toEqual(["started"]);
  expect(cutsWith(cuts, "outcome_unknown")).toEqual([
    "requested: POST https://api.example/pay",
    "responded",
    "responded",
  ]);
  const streamed = await checkReplay((await worldOf(test, streaming, { fetch })).session(), null);
  expect(cutsWith(streamed.cuts, "response_dropped")).toEqual(["stepped: step note#1"]);
});

it("does not blame a turn for reading a later time, when its reading was lost", async (test) => {
  const onTask = async () => {
    await new Promise((resolve) => setTimeout(resolve, 1000));
    const time = Date.now();
    await new Promise((resolve) => setTimeout(resolve, 1000));
    await fetch("https://api.example/");
    return time;
  };
  const { cuts } = await checkReplay((await worldOf(test, onTask, { fetch: () => new Response() })).session(), null);
  expect(cutsWith(cuts, "clock_moved")).toEqual(["read", "fired"]);
});

it("replays a turn that is cancelled during a call", async (test) => {
  const onTask = async (ctx) => {
    ctx.state.asked = true;
    await ctx.call("slow", null);
  };
  const others = [await agentFile(test, { name: "slow", onTask: (ctx) => ctx.sleep("1d") })];
  const session = (await worldOf(test, onTask, { others, settings: { calls: ["slow"] } })).session();
  const { task, cuts } = await checkReplay(session, null, { during: (sent) => session.cancel(sent) });
  expect(task.status).toBe("cancelled");
  expect(cutsWith(cuts, "same")).toContain("interrupted");
});

it("refuses a step's socket, and gives the step an unknown outcome when it is cut", async (test) => {
  const onTask = (ctx) =>
    ctx.step("query", async () => {
      const socket = require("node:net").connect(5432, "db.example");
      return (await require("node:events").once(socket, "error"))[0].code;
    });
  const world = await worldOf(test, onTask, { settings: { connect: ["db.example:5432"] } });
  const { task, cuts } = await checkReplay(world.session(), null);
  expect(task.output).toBe("ECONNREFUSED");
  expect(cutsWith(cuts, "outcome_unknown")).not.toEqual([]);
});

const FAULTY = {
  "a step that sets a variable outside it": [
    async (ctx) => {
      let total = 0;
      await ctx.step("add", () => void total++);
      ctx.state.order = { total };
    },
    /cut after record \d+ \(stepped: step add#1\).*state\.order\.total is 0, and was 1 in the first run/,
  ],
  "a step that leaves its work on globalThis": [
    async (ctx) => {
      await ctx.step("log in", () => void Object.assign(globalThis, { token: "t" }));
      return globalThis.token ?? null;
    },
    /a fresh sandbox, output is null, and was 't'/,
  ],
  "a cache on globalThis": [
    async () => {
      globalThis.status ??= (await fetch("https://api.example/token")).status;
    },
    /has run the agent before, .*diverged: the journal has GET https:\/\/api.example\/token/,
  ],
  "a request made from what no record holds": [
    () => fetch("https://api.example/", { method: "POST", body: String(process.pid) }).then(({ status }) => status),
    /adds POST https:\/\/api.example\/ \(hash .*\) and leaves out POST/,
  ],
  "an idempotency key that a repeat would not have": [
    async () => {
      await fetch("https://api.example/", { method: "POST", headers: { "idempotency-key": String(process.pid) } });
    },
    /\(requested: POST .*sent again under another idempotency key/,
  ],
};

it.for(Object.keys(FAULTY))("catches %s", async (name, test) => {
  const [onTask, message] = FAULTY[name];
  const world = await worldOf(test, onTask, { fetch: () => new Response() });
  await expect(checkReplay(world.session(), null)).rejects.toThrow(message);
});
