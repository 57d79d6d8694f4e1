import { existsSync, readdirSync, readFileSync } from "node:fs";
import { setImmediate as nextTurn } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { event, json, REPLY, startModelGateway, startStream } from "../../tests/support/model-gateway.ts";
import { EventSplitter } from "./event-splitter.ts";

const RECORDINGS = new URL("../../../shared/data/model-streams/", import.meta.url);
const TOKENS = {
  "anthropic-json-tool.1": [849, 47],
  "anthropic-text": [12, 30],
  "anthropic-tool-no-args": [565, 48],
  "azure-model-router.1": [15, 78],
  "deepseek-reasoning": [18, 219],
  "deepseek-tool-call": [339, 83],
  "groq-tool-call": [210, 15],
  "mistral-tool-call": [124, 22],
  "openai-text": [16, 300],
};

async function writeSplit(response, text, sizes) {
  const bytes = Buffer.from(text);
  startStream(response);
  for (let at = 0, index = 0; at < bytes.length; index++) {
    const end = at + sizes[index % sizes.length];
    await new Promise((resolve) => response.write(bytes.subarray(at, end), resolve));
    await nextTurn();
    at = end;
  }
  response.end();
}

test("every recorded stream passes intact and is counted, however it is split", async ({ skip }) => {
  skip(!existsSync(RECORDINGS), "the recorded model streams are absent");
  let play: (response) => Promise<void>;
  const { send, seen } = await startModelGateway((response) => play(response));
  const files = readdirSync(RECORDINGS).filter((file) => file.endsWith(".chunks.txt"));
  expect(files.map((file) => file.replace(".chunks.txt", "")).sort()).toEqual(Object.keys(TOKENS));

  for (const [name, [input, output]] of Object.entries(TOKENS)) {
    const lines = readFileSync(new URL(`${name}.chunks.txt`, RECORDINGS), "utf8")
      .trim()
      .split("\n");
    const anthropic = name.startsWith("anthropic");
    const frame = (payloads, eol) =>
      payloads
        .map((line) => `${anthropic ? `event: ${JSON.parse(line).type}${eol}` : ""}data: ${line}${eol}${eol}`)
        .join("") + (anthropic ? "" : `data: [DONE]${eol}${eol}`);
    const packets = fc.array(fc.integer({ min: 1, max: lines.length * 5 }), { minLength: 20, maxLength: 40 });
    const property = fc.asyncProperty(packets, fc.constantFrom("\n", "\r\n"), async (sizes, eol) => {
      play = (response) => writeSplit(response, frame(lines, eol), sizes);
      for (const asks of anthropic ? [false] : [true, false]) {
        const body = { model: "m", stream: true, ...(asks && { stream_options: { include_usage: true } }) };
        const { text, usage } = await send(body, anthropic ? "/v1/messages" : "/v1/chat/completions");
        // These two end with the chunk that a provider sends only when asked.
        const expected = !asks && /^(openai|azure)/.test(name) ? lines.slice(0, -1) : lines;
        expect(text).toBe(frame(expected, eol));
        expect(usage).toEqual({ model: anthropic ? "claude/m" : "main/m", input, output });
        expect(seen.at(-1).body.stream_options).toEqual(anthropic ? undefined : { include_usage: true });
      }
    });
    await fc.assert(property, { seed: 7, numRuns: 4, endOnFailure: true });
  }
});

test("events are the same however the text is cut", () => {
  const pieces = fc.array(fc.string({ unit: fc.constantFrom("a", "\n", "\r"), maxLength: 4 }), { maxLength: 30 });
  const property = fc.property(pieces, (texts) => {
    const [cut, whole] = [new EventSplitter(), new EventSplitter()];
    const events = texts.flatMap((text) => cut.push(text));
    expect([events, events.join("") + cut.rest]).toEqual([whole.push(texts.join("")), texts.join("")]);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

const CACHED = { input_tokens: 1, cache_creation_input_tokens: 20, cache_read_input_tokens: 300, output_tokens: 1 };
const START = { type: "message_start", message: { usage: CACHED } };
const EIGHT = "12345678";

test.each([
  [
    "cache tokens",
    "/messages",
    [START, { type: "message_delta", usage: { input_tokens: null, output_tokens: 9 } }],
    321,
    9,
  ],
  ["a stream that stops short", "/messages", [START, { delta: { text: EIGHT } }], 321, 3, true],
  ["x_groq", "/chat/completions", [{ choices: [{}], x_groq: { usage: REPLY.usage } }], 7, 3],
  [
    "reasoning only in the total",
    "/chat/completions",
    [{ choices: [{}], usage: { ...REPLY.usage, total_tokens: 50 } }],
    7,
    43,
  ],
  [
    "words that look like counts",
    "/chat/completions",
    [{ choices: [{ delta: { content: '"usage":{é' } }] }],
    7,
    4,
    true,
  ],
  [
    "counts that are nonsense",
    "/chat/completions",
    [{ choices: [{}], usage: { prompt_tokens: -5, completion_tokens: "x" } }],
    7,
    0,
    true,
  ],
  [
    "responses",
    "/responses",
    [{ type: "response.completed", response: { usage: { input_tokens: 4, output_tokens: 5 } } }],
    4,
    5,
  ],
  [
    "responses with no counts",
    "/responses",
    [
      { type: "response.output_text.delta", delta: EIGHT },
      { type: "response.output_text.done", text: EIGHT },
    ],
    7,
    2,
    true,
  ],
])("a stream, byte by byte: %s", async (_, path, events, input, output, estimated?) => {
  const stream = `: hello\n\n${events.map(event).join("").trimEnd()}`;
  const { send } = await startModelGateway((response) => writeSplit(response, stream, [1]));
  const { text, usage } = await send({ model: "m", stream: true }, path);
  expect([text, usage]).toEqual([stream, { model: expect.any(String), input, output, estimated }]);
});

test.each([
  ["/messages", { usage: CACHED, content: [{ input: { usage: { input_tokens: 5 } } }] }, 321, 1],
  ["/messages/count_tokens", { input_tokens: 99 }, 0, 0],
  ["/embeddings", { data: [], usage: { total_tokens: 6 } }, 6, 0],
  ["/chat/completions", { choices: [{ message: { content: EIGHT } }] }, 4, 2, true],
])("a whole body of %s: %j", async (path, body, input, output, estimated?) => {
  const { send } = await startModelGateway((response) => json(response, body));
  expect((await send({ model: "m" }, path)).usage).toEqual({ model: expect.any(String), input, output, estimated });
});

test("a provider that refuses stream_options is asked without, from then on", async () => {
  const { send, seen } = await startModelGateway((response, { body }) =>
    body.stream_options
      ? json(response, { loc: ["body", "stream_options"] }, 422)
      : startStream(response).end(event(REPLY)),
  );
  for (const _ of [1, 2])
    expect(await send({ model: "m", stream: true })).toMatchObject({ status: 200, usage: { input: 7 } });
  expect(seen.map(({ body }) => "stream_options" in body)).toEqual([true, false, false]);
});
