import { expect, test } from "vitest";
import { chat } from "./chat.ts";
import { calling, delta, faultsOf, finish, named, say, TestHost } from "./test-host.ts";

const system = { role: "system", content: "Be brief." };
const question = { role: "user", content: "And now?" };
const call = (id) => ({ id, type: "function", function: { name: "look", arguments: "{}" } });
const exchange = (number) => [
  { role: "user", content: `question ${number}.` },
  { role: "assistant", content: null, tool_calls: [call("a"), call("b")] },
  { role: "tool", tool_call_id: "a", content: "x".repeat(100) },
  { role: "tool", tool_call_id: "b", content: "y".repeat(100) },
  { role: "assistant", content: `answer ${number}.` },
];
const history = (exchanges) => [system, ...Array.from({ length: exchanges }, (_, n) => exchange(n)).flat(), question];
const compaction = { budget: 400, model: "small" };

function summarising() {
  const host = new TestHost();
  host.provider = ({ model }) => say(model === "small" ? `summary ${host.requests.length}.` : "ok");
  return host;
}

test("wherever the cut falls, system and recent messages stay and no call is parted from its result", async () => {
  for (let keep = 0; keep < 250; keep += 7) {
    const host = summarising();
    const messages = history(5);
    await chat(host, { messages, compaction: { ...compaction, keep } });
    const [{ messages: replaced }] = host.dataOf("chat.compacted");
    const summary = { role: "user", content: expect.stringMatching(/summary \d\.$/) };
    expect(messages.slice(0, -1)).toEqual([system, summary, ...history(5).slice(1 + replaced)]);
    expect(messages.at(-2)).toBe(question);
    expect(faultsOf(messages)).toEqual([]);
    expect(host.dataOf("chat.token")).toEqual([{ text: "ok" }]);
  }
});

test("a history far past the budget is read in parts, each with the summary so far", async () => {
  const host = summarising();
  const { usage } = await chat(host, { messages: history(20), compaction, temperature: 1 });
  const parts = host.requests.slice(0, -1).map(({ messages }) => messages[1].content);
  expect(parts.length).toBeGreaterThan(3);
  for (const [index, part] of parts.entries()) {
    expect(part.length).toBeLessThan(400 * 4 + 200);
    expect(part.includes(`summary ${index}.`)).toBe(index > 0);
  }
  for (let number = 0; number < 19; number++) expect(parts.join()).toContain(`question ${number}.`);
  expect(host.requests[0]).not.toHaveProperty("temperature");
  expect(usage.inputTokens).toBe(10 * host.requests.length);
});

const image = { role: "user", content: [{ type: "image_url", image_url: { url: "A".repeat(1e6) } }] };

test.each([
  ["past the default budget", history(1000), undefined, 1],
  ["under it", history(100), undefined, 0],
  ["switched off", history(1000), false, 0],
  ["with a large image", [image, question], undefined, 0],
  ["with little but its last message", [question, { role: "user", content: "x".repeat(9000) }], compaction, 0],
])("%s", async (_when, messages, option, times) => {
  const host = summarising();
  await chat(host, { messages, compaction: option });
  expect(host.dataOf("chat.compacted")).toHaveLength(times);
  expect(host.requests.length > 1).toBe(times > 0);
});

test.each([
  ["refused", new Response("busy", { status: 503 })],
  ["dropped", [delta({ content: "The user" }), new TypeError("terminated")]],
  ["cut for length", [delta({ content: "The user" }), finish("length")]],
  ["empty", say(" ")],
  ["too long", say("x".repeat(9000))],
])("a summary that is %s loses nothing, and is not tried again in this chat", async (_how, script) => {
  const host = new TestHost(script, calling(["look"]), say("ok"));
  const messages = history(5);
  expect(await chat(host, { messages, compaction })).toMatchObject({ text: "ok", steps: 2 });
  expect(messages.slice(0, -3)).toEqual(history(5));
  expect(host.dataOf("chat.compaction_failed")).toHaveLength(1);
});

test("a limit met while summarising ends the chat", async () => {
  const error = named("LimitError");
  await expect(chat(new TestHost([error]), { messages: history(5), compaction })).rejects.toBe(error);
});

test("a history that is rearranged during its summary is left alone", async () => {
  const messages = history(5);
  await chat(new TestHost([() => messages.splice(1, 5), ...say("summary")], say("ok")), { messages, compaction });
  expect(messages.slice(0, -1)).toEqual(history(5).toSpliced(1, 5));
});
