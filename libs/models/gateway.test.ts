import fc from "fast-check";
import OpenAI from "openai";
import { describe, expect, test, vi } from "vitest";
import { event, json, KEY, REPLY, startModelGateway, startStream } from "../../tests/support/model-gateway.ts";
import { isModelCall, MODEL_VARIABLES } from "../protocol/models.ts";
import { ModelRequest } from "./request.ts";
import { ROUTES } from "./routes.ts";

const ok = (response) => json(response);

test("only the model gateway's own host is a model call", () => {
  const urls = [`${MODEL_VARIABLES.OPENAI_BASE_URL}/x`, "http://models.dormouse.internal.example/", "nonsense"];
  expect(urls.map(isModelCall)).toEqual([true, false, false]);
});

describe("routing", () => {
  test.each([
    ["/v1/chat/completions", "default", "/main/chat/completions", "gpt-4.1-mini"],
    ["/chat/completions", "other/a/b", "/other/chat/completions", "a/b"],
    ["/responses", "meta/llama", "/main/responses", "meta/llama"],
    ["/v1/responses", "both", "/other/responses", "o"],
    ["/v1/embeddings", "default", "/main/embeddings", "text-embedding-3-small"],
    ["/v1/messages?beta=true", "default", "/claude/v1/messages", "claude-haiku-4-5"],
    ["/messages", "both", "/claude/v1/messages", "c"],
    ["/v1/v1/messages/count_tokens", "constructor", "/claude/v1/messages/count_tokens", "constructor"],
  ])("%s with %s goes to %s as %s", async (path, model, url, sent) => {
    const { send, seen } = await startModelGateway(ok, {
      providers: { other: {} },
      aliases: { both: ["claude/c", "other/o"] },
    });
    const { status, text, parts } = await send({ model }, path);
    expect([status, text, parts.length]).toEqual([200, JSON.stringify(REPLY), 1]);
    expect(seen).toMatchObject([{ url, key: KEY, body: { model: sent } }]);
  });

  test("models.default serves the routes that it suits", async () => {
    const { send, seen } = await startModelGateway(ok, { default: "main/big" });
    for (const path of ["/responses", "/embeddings", "/messages"]) await send({ model: "default" }, path);
    expect(seen.map(({ body }) => body.model)).toEqual(["big", "text-embedding-3-small", "claude-haiku-4-5"]);
  });

  test("only listed headers cross, and calls share a connection", async () => {
    const { send, seen } = await startModelGateway((response) =>
      json(response, REPLY, 200, { "set-cookie": "a", "openai-organization": "ours", "request-id": "r" }),
    );
    const headers = Object.entries({ Host: "elsewhere.invalid", "x-api-key": "x", cookie: "c", "Anthropic-Beta": "b" });
    const reply = await send({ model: "m" }, "/v1/messages?to=elsewhere", { headers });
    await new Promise(setImmediate);
    await send();
    expect(reply.headers).toEqual({ "content-type": "application/json", "request-id": "r" });
    const { host, connection: _, "content-length": __, ...rest } = seen[0].headers;
    expect([seen[0].url, host]).toEqual(["/claude/v1/messages", expect.stringMatching(/^127/)]);
    expect(rest).toEqual({
      "anthropic-beta": "b",
      "anthropic-version": "2023-06-01",
      "content-type": "application/json",
      "user-agent": "dormouse",
      "x-api-key": KEY,
    });
    expect(seen[1].socket).toBe(seen[0].socket);
  });

  test("a redirect is neither followed nor shown", async () => {
    const { send, seen } = await startModelGateway((response) => json(response, {}, 307, { location: "/moved" }));
    const { text, headers } = await send();
    expect([seen.length, headers.location, text]).toEqual([1, undefined, expect.stringContaining("redirect (307)")]);
  });
});

describe("a refusal", () => {
  test.each([
    [{ model: "m" }, "/v1/files", {}, 404, /only POST to \/v1\/chat/],
    [{ model: "m" }, "/v1/responses/../../admin", {}, 404, /does not serve/],
    [{ model: "m" }, "", { url: "nonsense" }, 404, /does not serve/],
    [{ model: "m" }, "/responses", { method: "GET" }, 405, /only POST/],
    [{ model: "m" }, "/responses", { headers: [["openai-beta", "a\r\nb: c"]] }, 400, /printable/],
    [{ model: "claude/c" }, "/responses", {}, 404, /names no model of a provider with the openai protocol/],
    [{ model: "main/" }, "/responses", {}, 404, /names no model/],
    [{ model: "m", stream: "yes" }, "/responses", {}, 400, /"stream" must/],
    [{}, "/responses", {}, 400, /needs a "model"/],
    ["", "/responses", { body: undefined }, 400, /not a JSON object/],
    ['{"model":"m","input":"cut', "/responses", {}, 400, /not a JSON object/],
    ['{"model":"m",}', "/responses", {}, 400, /name is missing/],
    ['{"model":"m","\\u006dodel":"n"}', "/responses", {}, 400, /repeated/],
  ])("of %j to %s %j", async (body, path, more, status, message) => {
    const { send, seen } = await startModelGateway(ok);
    const reply = await send(body, path, more);
    expect(reply).toMatchObject({ status, headers: { "x-should-retry": "false" }, usage: { input: 0, output: 0 } });
    expect([JSON.parse(reply.text).error.message, seen]).toEqual([expect.stringMatching(message), []]);
  });

  test("for want of a provider says how to set one, in the protocol's shape", async () => {
    const { send } = await startModelGateway(ok, { providers: { claude: null } });
    expect(JSON.parse((await send({ model: "m" }, "/v1/messages")).text)).toEqual({
      type: "error",
      error: { type: "invalid_request_error", message: expect.stringContaining("set ANTHROPIC_API_KEY") },
    });
  });
});

describe("a request's body", () => {
  const read = (text) => new ModelRequest(ROUTES[0], { method: "POST", url: "", headers: [], body: Buffer.from(text) });

  test("changes only in its model and its request for usage", () => {
    const fields = fc.dictionary(
      fc.string({ unit: "grapheme" }),
      fc.jsonValue({ stringUnit: fc.constantFrom(...'"\\{}[],:é😀a') }),
    );
    const options = fc.constantFrom(
      {},
      { stream_options: null },
      { stream_options: { other: 1, include_usage: false } },
    );
    const property = fc.property(fields, fields, options, fc.nat(2), (before, after, more, indent) => {
      const text = JSON.stringify(
        { ...before, ...more, model: "é", nested: { model: "x" }, ...after, stream: true },
        null,
        indent,
      );
      const stream_options = { ...more.stream_options, include_usage: true };
      expect(JSON.parse(read(text).bodyFor('n"', true))).toEqual({ ...JSON.parse(text), model: 'n"', stream_options });
      expect(read(text).bodyFor("é", false).toString()).toBe(text);
    });
    fc.assert(property, { seed: 1 });
  });

  test("keeps numbers that JavaScript would round", () => {
    const body = read('{"seed": 12345678901234567890,"model":"a"}').bodyFor("b", false);
    expect(body.toString()).toBe('{"seed": 12345678901234567890,"model":"b"}');
  });

  test("is not estimated by the length of its images", () => {
    const tokensOf = (content) => read(JSON.stringify({ model: "m", content })).estimatedTokens;
    expect(tokensOf(`data:image/png;base64,${"A".repeat(1e6)}`)).toBeLessThan(2000);
    expect(tokensOf("the ".repeat(10_000))).toBeGreaterThan(10_000);
  });
});

describe("the end of a call", () => {
  const stalling = (response) =>
    startStream(response).write(event({ choices: [{ delta: { content: "x".repeat(40) } }] }));

  test("an abort hangs up and gives an estimate, once", async () => {
    const { start, seen } = await startModelGateway(stalling);
    const { parts, abort } = start({ model: "m", stream: true });
    await vi.waitUntil(() => parts.length, 30_000);
    expect([abort(), abort()]).toEqual([{ model: "main/m", input: 7, output: 10, estimated: true }, undefined]);
    await vi.waitUntil(() => seen[0].socket.destroyed, 30_000);
    expect(parts).toHaveLength(1);
  });

  test("an abort at once sends nothing", async () => {
    const { start, send, seen } = await startModelGateway(ok);
    const calls = [start({ model: "early" }), start({})];
    expect(calls.map(({ abort }) => abort())).toEqual([undefined, undefined]);
    await send();
    expect([seen.length, calls.flatMap(({ parts }) => parts)]).toEqual([1, []]);
  });

  test("closing ends calls in flight and later ones", async () => {
    const { gateway, start, send } = await startModelGateway(stalling);
    const { parts, result } = start({ model: "m", stream: true });
    await vi.waitUntil(() => parts.length, 30_000);
    await gateway.close();
    expect(await result).toMatchObject({ error: { code: "UND_ERR_DESTROYED" }, usage: { output: 10 } });
    expect(await send()).toMatchObject({ error: { code: "UND_ERR_DESTROYED" }, usage: { output: 0 } });
  });

  test("a response past valueBytes is an error, and is not asked for again", async () => {
    const { send, seen } = await startModelGateway(ok, { valueBytes: 20 });
    expect(await send()).toMatchObject({ error: { code: "limit_exceeded" }, usage: { estimated: true } });
    expect(seen).toHaveLength(1);
  });
});

test("the openai package works unmodified, and does not multiply retries", async () => {
  const { gateway, seen } = await startModelGateway((response, { url, body }) => {
    if (body.model === "broken") return json(response, { error: { message: "down" } }, 500);
    if (url.endsWith("embeddings"))
      return json(response, { data: [{ embedding: "AACAPw==" }], usage: { prompt_tokens: 2 } });
    if (url.endsWith("responses")) return json(response, { id: "r", usage: { input_tokens: 4, output_tokens: 5 } });
    if (!body.stream) return json(response);
    startStream(response).end(
      `${event({ choices: [{ delta: { content: "hi" } }] })}${event({ ...REPLY, choices: [] })}data: [DONE]\n\n`,
    );
  });
  const used = [];
  const fetch = (url, { method, headers, body }) =>
    new Promise((resolve) => {
      const start = (stream) =>
        gateway.send({ method, url, headers: [...headers], body: Buffer.from(body) }, ({ head, data, usage }) => {
          if (head) resolve(new Response(readable, head));
          if (data) stream.enqueue(data);
          if (usage) used.push([usage.input, usage.output]) && stream.close();
        });
      const readable = new ReadableStream({ start });
    });
  const openai = new OpenAI({
    baseURL: MODEL_VARIABLES.OPENAI_BASE_URL,
    apiKey: MODEL_VARIABLES.OPENAI_API_KEY,
    fetch,
  });
  const chat = { model: "default", messages: [] };

  expect(await openai.chat.completions.create(chat)).toEqual(REPLY);
  const words = [];
  for await (const chunk of await openai.chat.completions.create({ ...chat, stream: true }))
    words.push(chunk.choices[0].delta.content);
  expect(words).toEqual(["hi"]);
  expect((await openai.embeddings.create({ model: "default", input: "a" })).data[0].embedding).toEqual([1]);
  expect((await openai.responses.create({ model: "default", input: "a" })).id).toBe("r");
  await expect(openai.chat.completions.create({ ...chat, model: "broken" })).rejects.toThrow("500 down");
  expect(used.join(" ")).toBe("7,3 7,3 2,0 4,5 0,0");
  expect(seen.filter(({ body }) => body.model === "broken")).toHaveLength(4);
});
