import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { faultsOf } from "../../libs/chat/test-host.ts";
import { startFleet, until } from "../support/fleet.ts";
import { journalOf } from "../support/journal.ts";
import { json } from "../support/model-gateway.ts";
import { PROVIDER_KEY, startProvider, USAGE } from "../support/model-provider.ts";
import { dataOfType, deployTurn, eventsUntil } from "../support/turns.ts";

let provider: Awaited<ReturnType<typeof startProvider>>;
let world: Awaited<ReturnType<typeof startFleet>>;
beforeAll(async () => {
  provider = await startProvider();
  // The two standard variables, and no other setting.
  world = await startFleet({ counts: { monitor: 0 }, env: provider.env });
});
afterAll(async () => {
  provider?.stop();
  await world?.stop();
});

const usageOf = (calls) => ({ input_tokens: 70 * calls, output_tokens: 30 * calls });
const tokensIn = (events) => dataOfType(events, "chat.token").map(({ text }) => text);
const historyOf = async (session) => (await session.get()).state.messages;

const assistant = async (ctx, { input: { say = "hello", ...options }, get, post }) => {
  ctx.state.messages ??= [];
  ctx.state.messages.push({ role: "user", content: say });
  const parameters = { type: "object", properties: { order: { type: "string" } }, required: ["order"] };
  const tools = {
    look: { parameters, run: ({ order }) => get(`/look/${order}`) },
    ship: { parameters, run: ({ order }) => post(`/held/ship/${order}`) },
    refund: { parameters, approval: true, run: ({ order }) => post(`/refund/${order}`) },
    erase: { parameters, approval: true, run: ({ order }) => post(`/erase/${order}`) },
  };
  return (await ctx.chat({ messages: ctx.state.messages, tools, ...options })).text;
};

test.concurrent("an agent that calls `new OpenAI()` works, and the key stays on its node", async () => {
  await world.deployFile(join(import.meta.dirname, "agents/first-example.ts"));
  const message = { role: "assistant", content: "On its way." };
  provider.answerAll("gpt-4.1-mini", ({ response }) => json(response, { choices: [{ message }], usage: USAGE }));
  const session = world.client.agent("support").session("alice");
  await session.run("Hello");
  const task = await session.sendAndWait("Where is my order?");
  expect(task).toMatchObject({ output: message.content, usage: usageOf(1) });
  await session.hibernate();
  expect(await world.client.task(task.task_id)).toEqual(task);
  expect((await session.get()).tokens).toBe(200);
  expect(await provider.call("gpt-4.1-mini", 2)).toMatchObject({
    url: "/v1/chat/completions",
    headers: { authorization: `Bearer ${PROVIDER_KEY}` },
    body: { messages: [{ content: "Hello" }, message, { content: "Where is my order?" }] },
  });
});

test.concurrent("the key is in no sandbox, journal or log, even when the provider quotes it", async (t) => {
  const { name, session } = await deployTurn(world, t, async (ctx) => {
    const refusal = await ctx.chat({ model: "quoting", messages: [{ role: "user", content: "hi" }] }).catch(String);
    return { refusal, env: { ...process.env }, argv: process.argv };
  });
  provider.answerAll("quoting", ({ response, headers }) =>
    json(response, { error: { message: `Bad request by ${headers.authorization}` } }, 400),
  );
  const output = await session.run(null);
  expect(output).toMatchObject({
    refusal: expect.stringContaining("Bad request by"),
    env: { OPENAI_API_KEY: "dormouse-placeholder" },
  });
  const journal = await journalOf(world, name, "main");
  expect(journal).toContain("Bad request by");
  for (const text of [JSON.stringify(output), journal, JSON.stringify(world.logs)])
    expect(text).not.toContain(PROVIDER_KEY);
});

test.concurrent("a call outlives its sandbox: one request, counted once, each token shown once", async (t) => {
  const { session, killSandbox } = await deployTurn(world, t, assistant);
  const task = session.sendAndWait({ model: "outliving" });
  const call = (await provider.call("outliving")).say("one ");
  await eventsUntil(session, "chat.token");
  const killed = killSandbox();
  call.say("two ");
  await killed;
  call.say("three");
  // The stream is still open when the next sandbox catches up with it.
  for await (const { data } of session.events()) if (data.text?.endsWith("three")) break;
  call.end();

  expect(await task).toMatchObject({ output: "one two three", usage: usageOf(1) });
  const events = await eventsUntil(session, "task.completed");
  expect(tokensIn(events).join("")).toBe("one two three");
  expect(dataOfType(events, "output.retracted")).toEqual([]);
  expect(provider.callsTo("outliving")).toHaveLength(1);
  expect((await session.get()).tokens).toBe(100);
});

test.concurrent("a cancel aborts the provider's request and keeps the text already seen", async (t) => {
  const { session } = await deployTurn(world, t, assistant);
  const { task_id } = await session.send({ model: "cancelled" });
  const { response } = (await provider.call("cancelled")).say("So far");
  await eventsUntil(session, "chat.token");
  const task = await world.client.cancel(task_id);
  expect(task.status).toBe("cancelled");
  await until(() => response.closed, "the provider's request to be aborted");
  expect(await historyOf(session)).toMatchObject([{ content: "hello" }, { role: "assistant", content: "So far" }]);
  expect(task.usage.output_tokens).toBeGreaterThan(0);
  expect((await session.get()).tokens).toBe(task.usage.input_tokens + task.usage.output_tokens);
});

test.concurrent("parallel tools and a checkpoint each happen once, across a sandbox's death", async (t) => {
  const { session, api, killSandbox } = await deployTurn(world, t, assistant);
  const task = session.sendAndWait({ model: "tools" });
  const order = { order: "7" };
  (await provider.call("tools"))
    .say("Looking. ")
    .useTools({ ship: order, look: order, declare_checkpoint: { label: "found" } });
  const shipping = await api.arrival("/held/ship/7");
  await api.arrival("/look/7");
  await killSandbox();
  shipping.response.end("shipped");
  const second = await provider.call("tools", 2);
  second.say("Done.").end();

  expect(await task).toMatchObject({ output: "Done.", usage: usageOf(2) });
  expect(second.body.messages.slice(2, 4)).toMatchObject([{ content: "shipped" }, { content: "/look/7 1" }]);
  expect(await historyOf(session)).toEqual([...second.body.messages, { role: "assistant", content: "Done." }]);
  expect(api.arrivals).toHaveLength(2);
  const events = await eventsUntil(session, "task.completed");
  expect(tokensIn(events)).toEqual(["Looking. ", "Done."]);
  expect(dataOfType(events, "session.checkpoint")).toEqual([{ label: "found" }]);
  const idsOf = (type) =>
    dataOfType(events, type)
      .map(({ id }) => id)
      .sort();
  expect(idsOf("chat.tool_call")).toHaveLength(3);
  expect(idsOf("chat.tool_result")).toEqual(idsOf("chat.tool_call"));
});

test.concurrent("approvals wait while the session hibernates, and one rejection of two leaves a valid history", async (t) => {
  const { session, api } = await deployTurn(world, t, assistant);
  const { task_id } = await session.send({ model: "approving" });
  (await provider.call("approving")).useTools({ erase: { order: "7" }, refund: { order: "7" } });
  const asked = dataOfType(await eventsUntil(session, "task.waiting"), "chat.approval");
  const answer = async (tool, data) => {
    await session.hibernate();
    expect((await world.client.task(task_id)).status).toBe("waiting");
    await session.signal(asked.find((call) => call.tool === tool).signal, data);
  };
  expect(api.arrivals).toEqual([]);
  await answer("refund", { approved: true });
  await api.arrival("/refund/7");
  await answer("erase", { approved: false, reason: "Keep the records." });
  const second = await provider.call("approving", 2);
  second.say("Refunded.").end();

  expect(await world.client.task(task_id, { wait: "30s" })).toMatchObject({ output: "Refunded.", usage: usageOf(2) });
  expect(faultsOf(second.body.messages)).toEqual([]);
  expect(second.body.messages.slice(2)).toMatchObject([
    { tool_call_id: "erase", content: expect.stringContaining("Keep the records.") },
    { tool_call_id: "refund", content: "/refund/7 1" },
  ]);
  expect(api.arrivals).toHaveLength(1);
  expect(dataOfType(await eventsUntil(session, "task.completed"), "chat.approval")).toEqual(asked);
});

test.concurrent("a cancel while a tool awaits approval leaves a valid history", async (t) => {
  const { session } = await deployTurn(world, t, assistant);
  const { task_id } = await session.send({ model: "unapproved" });
  (await provider.call("unapproved")).say("May I?").useTools({ look: { order: "7" }, refund: { order: "7" } });
  await eventsUntil(session, "task.waiting");
  await session.hibernate();
  expect((await world.client.cancel(task_id)).status).toBe("cancelled");
  const history = await historyOf(session);
  expect(faultsOf(history)).toEqual([]);
  expect(history.slice(1)).toMatchObject([{ content: "May I?" }, { content: "/look/7 1" }, { tool_call_id: "refund" }]);
});

test.concurrent("compaction replaces old messages in the state, and the journal keeps them", async (t) => {
  const { name, session } = await deployTurn(world, t, assistant);
  provider.answerAll("compacted", (call) => call.say("Noted.").end());
  provider.answerAll("summariser", (call) => call.say("They talked.").end());
  const sayings = ["first", "second", "third"].map((word) => `The ${word} saying. `.repeat(20));
  for (const say of sayings) {
    await session.run({ say, model: "compacted", compaction: { budget: 250, keep: 10, model: "summariser" } });
    await session.hibernate();
  }
  const summary = { content: expect.stringContaining("They talked.") };
  expect(await historyOf(session)).toMatchObject([summary, { content: sayings[2] }, { content: "Noted." }]);
  expect(dataOfType(await eventsUntil(session, "chat.compacted"), "chat.compacted")).toEqual([{ messages: 4 }]);
  const journal = await journalOf(world, name, "main");
  for (const say of sayings) expect(journal).toContain(say);
});

test("after the loss of its node a stream starts again, behind an event that retracts its tokens", async (t) => {
  const { session } = await deployTurn(world, t, assistant);
  const task = session.sendAndWait({ model: "restarted" });
  (await provider.call("restarted")).say("A false start");
  await eventsUntil(session, "chat.token");
  const [node] = world.fleet.services["pool-manager"];
  node.child.kill("SIGKILL");
  await node.child.exited;
  await node.restart();
  (await provider.call("restarted", 2)).say("The answer").end();

  expect(await task).toMatchObject({ output: "The answer", usage: usageOf(1) });
  const events = await eventsUntil(session, "task.completed");
  const shown = events.filter(({ type }) => type === "chat.token" || type === "output.retracted");
  expect(shown).toMatchObject([
    { data: { text: "A false start" } },
    { type: "output.retracted" },
    { data: { text: "The answer" } },
  ]);
  expect(shown[1].data.from).toBeLessThan(shown[0].id);
  expect(await historyOf(session)).toMatchObject([{ content: "hello" }, { content: "The answer" }]);
});
