import { getEventListeners } from "node:events";
import { describe, expect, test, vi } from "vitest";
import { chat } from "./chat.ts";
import { calling, delta, faultsOf, finish, never, say, sse, TestHost } from "./test-host.ts";

const hello = () => [{ role: "user", content: "hello" }];
const tools = { ping: { run: () => "pong" } };

test("appends the reply, passes parameters on, and does not store the system prompt", async () => {
  const host = new TestHost(say("Hi", " there"));
  const messages = hello();
  expect(await chat(host, { messages, system: "Be brief.", temperature: 0, maxSteps: 2 })).toEqual({
    text: "Hi there",
    finishReason: "stop",
    steps: 1,
    usage: { inputTokens: 10, outputTokens: 2 },
  });
  expect(messages).toStrictEqual([...hello(), { role: "assistant", content: "Hi there" }]);
  expect(host.requests).toEqual([
    {
      model: "default",
      temperature: 0,
      stream: true,
      stream_options: { include_usage: true },
      messages: [{ role: "system", content: "Be brief." }, ...hello()],
    },
  ]);
  expect(getEventListeners(host.signal, "abort")).toEqual([]);
});

test("emits one event of each kind for each piece of the response", async () => {
  const first = delta({ reasoning: "hm" }) + delta({ reasoning: "m" }) + delta({ content: "a" }) + say("b")[0];
  const host = new TestHost([first, ": keep-alive\n\n", ...say("c")]);
  await chat(host, { messages: hello() });
  expect(host.events).toEqual([
    ["chat.reasoning", { text: "hmm" }],
    ["chat.token", { text: "ab" }],
    ["chat.token", { text: "c" }],
  ]);
});

test.each([
  [3, 3],
  [undefined, 25],
])("with maxSteps %s it stops after %s replies, with the last calls answered", async (maxSteps, steps) => {
  const host = new TestHost();
  host.provider = () => calling(["ping", "{}", "same"]);
  const messages = hello();
  const result = await chat(host, { messages, tools, maxSteps });
  expect(result).toMatchObject({ finishReason: "max_steps", steps, usage: { inputTokens: 10 * steps } });
  expect(messages).toHaveLength(1 + 2 * steps);
  expect(messages.at(-1)).toEqual({ role: "tool", tool_call_id: "same", content: "pong" });
});

test("gives a refusal as text", async () => {
  const result = await chat(new TestHost([delta({ refusal: "No." }), finish("stop")]), { messages: hello() });
  expect(result).toMatchObject({ text: "No.", finishReason: "refusal" });
});

test.each([
  [{ messages: "hello" }, "messages must be an array"],
  [{ messages: [null] }, "messages must be an array"],
  [{ maxSteps: 0 }, "maxSteps must be a whole number above 0, not 0"],
  [{ n: 2 }, "n must be 1"],
  [{ compaction: { budget: 10, keep: 10 } }, "compaction.keep must be"],
  [{ tools: [tools.ping] }, "tools must be an object"],
  [{ tools: { "a b": tools.ping } }, `"a b": a tool's name is`],
  [{ tools: { ping: {} } }, "no function `run`"],
  [{ tools: { ping: { ...tools.ping, approvalTimeout: "soon" } } }, "is not a duration"],
  [{ tools: { ping: { ...tools.ping, parameters: { "~standard": {} } } } }, "cannot give a JSON Schema"],
])("refuses %j before any request", async (options, message) => {
  const host = new TestHost();
  await expect(chat(host, { messages: hello(), ...options })).rejects.toThrow(message);
  expect(host.requests).toEqual([]);
});

describe("a reply that does not finish", () => {
  const start = [delta({ content: "Let me" }), ...calling(["ping"], ["ping", '{"a":1}']).slice(0, 3)];
  const kept = [...hello(), { role: "assistant", content: "Let me" }];

  test.each([
    ["dropped", [new TypeError("terminated")], "terminated"],
    ["truncated", ['data: {"choi'], "ended before its reply did"],
    ["ended by an error", [sse({ error: { message: "overloaded" } })], "overloaded"],
    ["ended with the reason error", [finish("error")], "with an error"],
    ["garbled", ["data: <html>\n\n"], "<html>"],
  ])("%s: keeps the text, runs nothing and throws", async (_how, rest, message) => {
    const run = vi.fn();
    const messages = hello();
    const host = new TestHost([...start, ...rest]);
    await expect(chat(host, { messages, tools: { ping: { run } } })).rejects.toThrow(message);
    expect(messages).toEqual(kept);
    expect(run).not.toHaveBeenCalled();
  });

  test("cut for length in a call's arguments: keeps the text and runs nothing", async () => {
    const run = vi.fn();
    const messages = hello();
    const result = await chat(new TestHost([...start, finish("length")]), { messages, tools: { ping: { run } } });
    expect(result.finishReason).toBe("length");
    expect(messages).toEqual(kept);
    expect(run).not.toHaveBeenCalled();
  });

  test("refused: throws the provider's message, status and code", async () => {
    const refusal = Response.json({ error: { message: "over budget", code: "budget" } }, { status: 429 });
    const messages = hello();
    await expect(chat(new TestHost(refusal), { messages })).rejects.toMatchObject({
      name: "ModelError",
      message: "the model call failed with status 429: over budget",
      status: 429,
      code: "budget",
    });
    expect(messages).toEqual(hello());
  });

  test("is not one whose connection drops after its finish reason", async () => {
    const script = [sse({ choices: [{ delta: { content: "Hi" }, finish_reason: "stop" }] }), new TypeError("x")];
    expect(await chat(new TestHost(script), { messages: hello() })).toMatchObject({ text: "Hi" });
  });
});

describe("an abort", () => {
  test("stores finished results at once, and says which calls had started", async () => {
    const host = new TestHost(calling(["slow"], ["ping"], ["guarded"]));
    const messages = hello();
    const slow = vi.fn(never);
    const guarded = { approval: true, run: never };
    const chatting = chat(host, { messages, tools: { ...tools, slow: { run: slow }, guarded } });
    await vi.waitUntil(() => host.dataOf("chat.tool_result").length > 0, { timeout: 30_000 });
    expect(messages).toEqual(hello());
    host.controller.abort(new Error("cancelled"));
    expect(messages.slice(2).map(({ content }) => content)).toEqual([
      expect.stringContaining("may or may not have happened"),
      "pong",
      expect.stringContaining("did not happen"),
    ]);
    expect(slow.mock.calls[0][1].signal.aborted).toBe(true);
    await expect(chatting).rejects.toThrow("cancelled");
  });

  test("by the caller's own signal keeps the text so far", async () => {
    const own = new AbortController();
    const host = new TestHost([delta({ content: "Once" }), () => own.abort(new Error("enough")), ...say(" upon")]);
    const messages = hello();
    await expect(chat(host, { messages, signal: own.signal })).rejects.toThrow("enough");
    expect(messages.at(-1)).toEqual({ role: "assistant", content: "Once" });
    expect(host.requests[0]).not.toHaveProperty("signal");
  });

  test("before the chat starts prevents it", async () => {
    const host = new TestHost();
    host.controller.abort(new Error("cancelled"));
    await expect(chat(host, { messages: hello() })).rejects.toThrow("cancelled");
    expect(host.requests).toEqual([]);
  });
});

test("repairs a history with unanswered calls, a late result and a result without a call", async () => {
  const asks = (...ids) => ({
    role: "assistant",
    tool_calls: ids.map((id) => ({ id, type: "function", function: { name: "ping", arguments: "{}" } })),
  });
  const result = (id, content) => ({ role: "tool", tool_call_id: id, content });
  const unknown = expect.stringContaining("may or may not have happened");
  const [user] = hello();
  const messages = [result("a", "stray"), user, asks("a", "b"), user, result("b", "late"), asks("b"), user];
  await chat(new TestHost(say("ok")), { messages });
  expect(messages.slice(0, -1)).toEqual([
    ...[user, asks("a", "b"), result("b", "late"), result("a", unknown)],
    ...[user, asks("b"), result("b", unknown), user],
  ]);
  expect(faultsOf(messages)).toEqual([]);
});
