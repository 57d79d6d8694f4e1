import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { defineTool } from "../sdk/chat.ts";
import { OutcomeUnknownError } from "../sdk/outcome-unknown.ts";
import { chat } from "./chat.ts";
import { calling, delta, faultsOf, finish, named, never, say, TestHost } from "./test-host.ts";

function start(reply, options, waitFor = never) {
  const host = Object.assign(new TestHost(reply, say("ok")), { waitFor });
  const messages = [{ role: "user", content: "hello" }];
  const results = () => messages.filter(({ role }) => role === "tool").map(({ content }) => content);
  const done = chat(host, { messages, ...options }).then(results);
  return { host, messages, done };
}

const add = defineTool({
  description: "Adds",
  parameters: z.object({ a: z.number(), b: z.number().default(1) }),
  run: ({ a, b }) => ({ sum: a + b }),
});
const plain = defineTool({
  parameters: Object.freeze({ type: "object", properties: { a: { type: "integer" } }, required: ["a"] }),
  run: ({ a }) => a,
});
const throwing = (error) => ({ run: () => Promise.reject(error) });

test("offers a Standard Schema as JSON Schema, and runs the tool on what the schema gives", async () => {
  const { host, done } = start(calling(["add", '{"a":2}']), { tools: { add }, checkpoints: false });
  expect(await done).toEqual(['{"sum":3}']);
  const properties = { a: { type: "number" }, b: { type: "number", default: 1 } };
  expect(host.requests[0].tools).toEqual([
    {
      type: "function",
      function: { name: "add", description: "Adds", parameters: { type: "object", properties, required: ["a"] } },
    },
  ]);
  expect(host.events.slice(0, 2)).toEqual([
    ["chat.tool_call", { id: "t/1", tool: "add", arguments: { a: 2 } }],
    ["chat.tool_result", { id: "t/1", tool: "add", result: '{"sum":3}', failed: false }],
  ]);
});

test("runs calls in parallel, and stores their results in the order of the calls", async () => {
  let release = () => {};
  const tools = {
    first: { run: () => new Promise((resolve) => (release = () => resolve("1"))) },
    second: { run: () => setImmediate(release) && "2" },
  };
  const { host, done } = start(calling(["first"], ["second"]), { tools });
  expect(await done).toEqual(["1", "2"]);
  expect(host.dataOf("chat.tool_result").map(({ result }) => result)).toEqual(["2", "1"]);
});

test.each([
  ["plain", '{"a":4}', /^4$/],
  ["quiet", "", /^Done\.$/],
  ["add", '{"a":', /not a valid JSON object: \{"a":$/],
  ["add", "[1]", /not a valid JSON object/],
  ["add", '{"a":"x"}', /arguments\.a: .*expected number/],
  ["plain", '{"a":1.5}', /arguments\.a: .*integer/],
  ["plain", "{}", /required property "a"/],
  ["constructor", "{}", /no tool named "constructor". The tools are: add, plain/],
  ["multi.use", "{}", /no tool named "multi.use"/],
  ["", "{}", /no tool named ""/],
  ["broken", "{}", /^Error: no stock$/],
  ["impatient", "{}", /^Error: AbortError$/],
  ["big", "{}", /the tool ran, but its result cannot be written as JSON/],
  ["lost", "{}", /^This action may or may not have happened.*POST https:\/\/shop.example\/refunds/],
])("answers the call %s(%s) and goes on", async (name, json, result) => {
  const cause = new OutcomeUnknownError("POST https://shop.example/refunds");
  const tools = {
    add,
    plain,
    quiet: { run() {} },
    broken: throwing(new Error("no stock")),
    impatient: throwing(named("AbortError")),
    big: { run: () => 1n },
    lost: throwing(new Error("Connection error", { cause })),
  };
  const { messages, done } = start(calling([name, json]), { tools });
  expect(await done).toEqual([expect.stringMatching(result)]);
  expect(messages.at(-1).content).toBe("ok");
});

test("a limit ends the loop, even behind another error, and no call starts afterwards", async () => {
  const error = new Error("wrapped", { cause: named("LimitError") });
  const run = vi.fn();
  let approve = () => {};
  const { host, messages, done } = start(
    calling(["guarded"], ["greedy"]),
    { tools: { guarded: { approval: true, run }, greedy: throwing(error) } },
    () => new Promise((resolve) => (approve = () => resolve({ data: { approved: true } }))),
  );
  await expect(done).rejects.toBe(error);
  approve();
  await new Promise(setImmediate);
  expect(run).not.toHaveBeenCalled();
  expect(host.requests).toHaveLength(1);
  expect(messages).toHaveLength(4);
  expect(faultsOf(messages)).toEqual([]);
});

test("cuts a long result, and leaves no half of a character", async () => {
  const { done } = start(calling(["long"]), { tools: { long: { run: () => "😀".repeat(50) } }, maxResultLength: 3 });
  expect(await done).toEqual(["😀\uFFFD\n[97 more characters were cut]"]);
});

describe("calls as providers stream them", () => {
  const piece = (index, id, name, json) => delta({ tool_calls: [{ index, id, function: { name, arguments: json } }] });
  const [one, two] = ['{"a":1}', '{"a":2}'];
  const whole = (index, ids) => [piece(index, ids[0], "plain", one), piece(index, ids[1], "plain", two)];

  test.each([
    ["one id for both", calling(["plain", one, "x"], ["plain", two, "x"]).slice(0, -1)],
    ["no ids", calling(["plain", one], ["plain", two]).slice(0, -1)],
    ["no index", whole(undefined, [])],
    ["one index", whole(0, ["x", "y"])],
    ["one index and no ids", whole(0, [])],
    ["interleaved", [piece(0, "x", "plain", "{"), piece(1, "y", "plain", two), piece(0, "z", "", '"a":1}')]],
    ["a repeated name", [piece(0, "x", "plain", "{"), piece(0, "x", "plain", '"a":1}'), piece(1, "y", "plain", two)]],
  ])("%s", async (_how, pieces) => {
    expect(await start([...pieces, finish("stop")], { tools: { plain } }).done).toEqual(["1", "2"]);
  });

  test("what a provider wants back is sent back", async () => {
    const call = { id: "x", function: { name: "plain", arguments: one }, extra_content: { signature: "s" } };
    const reply = [delta({ reasoning_content: "hm", tool_calls: [call] }), finish("tool_calls")];
    const { host, done } = start(reply, { tools: { plain } });
    await done;
    expect(host.requests[1].messages[1]).toMatchObject({ reasoning_content: "hm", tool_calls: [call] });
  });
});

describe("approval", () => {
  test("rejecting one of two parallel calls with one id leaves the other's result and a valid history", async () => {
    const run = vi.fn(({ a }) => `paid ${a}`);
    const answers = { "approval-t-1": { approved: false, reason: "too much" }, "approval-t-2": { approved: true } };
    const { host, messages, done } = start(
      calling(["pay", '{"a":900}', "x"], ["pay", '{"a":200}', "x"], ["pay", '{"a":5}', "x"]),
      { tools: { pay: { approval: ({ a }) => a > 100, run } } },
      async (name) => ({ data: answers[name], sender: "key" }),
    );
    expect(await done).toEqual([expect.stringMatching(/rejected.*too much$/), "paid 200", "paid 5"]);
    expect(run).toHaveBeenCalledTimes(2);
    expect(faultsOf(messages)).toEqual([]);
    expect(host.dataOf("chat.approval")).toEqual([
      { id: "t/1", tool: "pay", arguments: { a: 900 }, signal: "approval-t-1" },
      { id: "t/2", tool: "pay", arguments: { a: 200 }, signal: "approval-t-2" },
    ]);
  });

  test.each([null, true, "yes", {}, { approved: "true" }, { approved: 1 }])("%j is a no", async (data) => {
    const { done } = start(calling(["pay"]), { tools: { pay: { approval: true, run: never } } }, async () => ({
      data,
    }));
    expect(await done).toEqual(["Error: this call was rejected, so it did not run"]);
  });

  test("silence past the time-out is a no", async () => {
    const waitFor = vi.fn(() => Promise.reject(named("TimeoutError")));
    const pay = { approval: true, approvalTimeout: "1h", run: never };
    expect(await start(calling(["pay"]), { tools: { pay } }, waitFor).done).toEqual([expect.stringMatching(/in time/)]);
    expect(waitFor).toHaveBeenCalledWith("approval-t-1", { timeout: "1h" });
  });

  test("a rule that throws does not let the call run", async () => {
    const pay = { approval: throwing(new Error("no rule")).run, run: never };
    expect(await start(calling(["pay"]), { tools: { pay } }).done).toEqual(["Error: no rule"]);
  });
});

test.each([
  [{ tools: { add } }, ["halfway"]],
  [{ checkpoints: true }, ["halfway"]],
  [{ tools: { add }, checkpoints: false }, []],
  [{ tools: { declare_checkpoint: add } }, []],
  [{}, []],
])("the model's checkpoint, case %#", async (options, labels) => {
  const { host, done } = start(calling(["declare_checkpoint", '{"label":"halfway"}']), options);
  await done;
  expect(host.checkpoints).toEqual(labels);
});
