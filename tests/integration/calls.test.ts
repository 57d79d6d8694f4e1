import { afterAll, beforeAll, expect, test } from "vitest";
import { startFleet, until } from "../support/fleet.ts";
import { numberedText } from "../support/probe.ts";
import { eventsUntil } from "../support/turns.ts";
import { crash, endOf, reaches, sendToSleep } from "../support/waiting.ts";

/** Does what its input says. Sent as source text. */
async function onTask(ctx, { wait, fail, call, send, input, options, each, receive, echo }) {
  ctx.state.turns = (ctx.state.turns ?? 0) + 1;
  if (wait) await ctx.waitFor(wait);
  if (receive)
    await onTask(ctx, (await ctx.receive()).input).then((output) => {
      echo = output;
    });
  if (fail) throw new Error(fail);
  if (send) return ctx.send(send, input, options);
  if (each) {
    let [open, most] = [0, 0];
    const work = async (item) => {
      most = Math.max(most, ++open);
      return ctx.call(call, { echo: item }, options).finally(() => open--);
    };
    return { outputs: await ctx.map(each, work, { concurrency: 3 }), most };
  }
  if (call) return ctx.call(call, input, options).catch(({ name, code, message }) => ({ name, code, message }));
  return echo;
}

let world: Awaited<ReturnType<typeof startFleet>>;
beforeAll(async () => {
  // With one slot, a caller that kept its own would starve the task that it waits for.
  const env = { DORMOUSE_LIMITS_CALL_DEPTH: "3", DORMOUSE_NODE_MAX_TURNS: "1" };
  world = await startFleet({ counts: { monitor: 0 }, env });
  const deploy = (name) =>
    world.deploy(`export default { name: "${name}", calls: ["a", "b", "gone"], onTask: ${onTask} };`);
  await Promise.all(["a", "b"].map(deploy));
});
afterAll(() => world?.stop());

const a = (id) => world.client.agent("a").session(id);
const b = (id) => world.client.agent("b").session(id);
const calling = (call, session, input, busy?) => ({ call, input, options: { session, busy } });

/** The receipt of a session's first task, once there is one. */
async function firstTaskOf(session) {
  await until(() => session.get().catch(() => false), "the session to exist");
  return (await eventsUntil(session, "task.queued")).at(-1);
}

test.concurrent("a call gives the output, however large, under the caller's trace", async () => {
  const echo = numberedText(1_500_000);
  const { output, trace_id } = await a("large").sendAndWait(calling("b", "large", { echo }));
  expect(output === echo).toBe(true);
  expect((await endOf(world, await firstTaskOf(b("large")))).trace_id).toBe(trace_id);
});

test.concurrent("a sent task outlives its sender's turn, under the same trace", async () => {
  const { output, trace_id } = await a("sender").sendAndWait({ send: "b", input: { wait: "go", echo: 1 } });
  await b(output.sessionId).signal("go");
  expect(await endOf(world, { task_id: output.taskId })).toMatchObject({ output: 1, trace_id });
});

const nested = (depth) => (depth === 0 ? { echo: "bottom" } : { call: "b", input: nested(depth - 1) });

test.concurrent.for([
  ["undeclared", { call: "c", input: {} }, "forbidden", "`calls` list"],
  ["unknown", { call: "gone", input: {} }, "unknown_agent", '"gone"'],
  ["failing", { call: "b", input: { fail: "no luck" } }, "agent_error", "no luck"],
  ["nameless", calling("b", "", {}), "invalid_request", "session_id is empty"],
  ["too deep", nested(4), "limit_exceeded", "limits.callDepth (3)"],
  ["self", calling("a", "self", {}), "call_cycle", "a → a"],
  ["circular", calling("b", "circular", calling("a", "circular", {})), "call_cycle", "b → a → b"],
])("a call that is %s throws a CallError", async ([id, input, code, text]) => {
  expect(await a(id).run(input)).toEqual({ name: "CallError", code, message: expect.stringContaining(text) });
  await a(id).hibernate();
  expect((await a(id).get()).state).toEqual({ turns: 1 });
});

test.concurrent("calls may nest up to the limit", async () => {
  expect(await a("deep").run(nested(3))).toBe("bottom");
});

test.concurrent("map keeps its order and its limit", async () => {
  const each = [1, 2, 3, 4, 5, 6, 7];
  expect(await a("map").run({ call: "b", each })).toEqual({ outputs: each, most: 3 });
});

test.concurrent("two sessions that call each other at once get an error, not a deadlock", async () => {
  const receipts = await Promise.all([
    sendToSleep(world, a("mutual"), { wait: "go", ...calling("b", "mutual", { echo: "b" }) }),
    sendToSleep(world, b("mutual"), { wait: "go", ...calling("a", "mutual", { echo: "a" }) }),
  ]);
  await Promise.all([a("mutual").signal("go"), b("mutual").signal("go")]);
  const ends = await Promise.all(receipts.map((receipt) => endOf(world, receipt)));
  expect(ends.map(({ status }) => status)).toEqual(["completed", "completed"]);
  expect(ends.map(({ output }) => output.code)).toContain("call_cycle");
});

test.concurrent("a cycle through a received task is an error too", async () => {
  await sendToSleep(world, b("host"), { receive: true });
  expect(await a("host").run(calling("b", "host", calling("a", "host", {})))).toMatchObject({ code: "call_cycle" });
});

test.concurrent("a call that a busy session refuses is on record there, so that no repeat of it can run", async () => {
  await sendToSleep(world, b("busy"), { wait: "go" });
  expect(await a("busy").run(calling("b", "busy", {}, "reject"))).toMatchObject({ code: "session_busy" });
  const { trace_id } = (await eventsUntil(b("busy"), "task.cancelled")).at(-1).data;
  expect(trace_id).toBe((await firstTaskOf(a("busy"))).data.trace_id);
});

test.concurrent("a cancel answers once every task below has ended", async () => {
  const receipt = await a("top").send(calling("b", "middle", calling("b", "bottom", { wait: "never" })));
  await reaches(world, await firstTaskOf(b("bottom")), "waiting");
  expect((await world.client.cancel(receipt.task_id)).status).toBe("cancelled");
  for (const id of ["middle", "bottom"])
    expect((await world.client.task((await firstTaskOf(b(id))).task_id)).status).toBe("cancelled");
});

test("each call makes exactly one task while the state-store, NATS and the node are killed", async () => {
  const { services, nats } = world.fleet;
  const each = Array.from({ length: 60 }, (_, index) => index);
  const receipt = await a("chaos").send({ call: "b", each, options: { session: "chaos" } });
  const turns = async () =>
    (
      await b("chaos")
        .get()
        .catch(() => {})
    )?.state?.turns ?? 0;
  for (const victim of [services["state-store"][0], nats, services["pool-manager"][0]]) {
    const before = await turns();
    await until(async () => (await turns()) > Math.min(before, each.length - 1), "progress");
    await crash(victim);
  }
  expect((await endOf(world, receipt)).output.outputs).toEqual(each);
  await b("chaos").hibernate();
  expect(await turns()).toBe(each.length);
});
