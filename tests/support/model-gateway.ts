import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, vi } from "vitest";
import { ModelGateway } from "../../libs/models/gateway.ts";
import { loadConfig } from "../../libs/platform/config.ts";

export const KEY = "sk-test-key/one";
export const REPLY = { choices: [{ message: { content: "hi" } }], usage: { prompt_tokens: 7, completion_tokens: 3 } };

export const json = (response, body = REPLY, status = 200, headers = {}) =>
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
export const startStream = (response) => response.writeHead(200, { "content-type": "text/event-stream" });
export const event = (data) => `data: ${JSON.stringify(data)}\n\n`;

/**
 * A model gateway whose providers are paths of one loopback server: `main` (OpenAI) and `claude` (Anthropic).
 * `providers` changes or adds some, and the other options are `models.*` settings.
 */
export async function startModelGateway(
  handler,
  { providers = {}, admit = async () => 0, valueBytes = 2 ** 24, ...models } = {},
) {
  const seen = [];
  const server = createServer({ noDelay: true }, async (request, response) => {
    const { url, headers, socket } = request;
    const raw = await text(request).catch(() => undefined);
    if (raw === undefined) return;
    const key = headers.authorization?.replace("Bearer ", "") ?? headers["x-api-key"];
    seen.push({ url, headers, key, raw, body: JSON.parse(raw), socket, at: performance.now() });
    handler(response, seen.at(-1), seen.length);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");

  const declared = Object.entries({ main: {}, claude: {}, ...providers })
    .filter(([, fields]) => fields)
    .map(([name, fields]) => {
      const protocol = name === "claude" ? "anthropic" : "openai";
      return [name, { protocol, baseUrl: `http://127.0.0.1:${server.address().port}/${name}`, keys: [KEY], ...fields }];
    });
  const flags = Object.entries({ providers: Object.fromEntries(declared), backoff: "1ms", ...models }).map(
    ([name, value]) => [`models.${name}`, typeof value === "object" ? JSON.stringify(value) : value],
  );
  const settings = loadConfig({ env: {}, flags: { ...Object.fromEntries(flags), config: "none" } }).models;
  const spies = { admit: vi.fn(admit), log: { warn: vi.fn() } };
  const gateway = new ModelGateway({ settings, limits: { valueBytes }, ...spies });
  onTestFinished(async () => {
    await gateway.close();
    server.close().closeAllConnections();
  });

  function start(body = { model: "m" }, path = "/v1/chat/completions", more = {}) {
    const parts = [];
    const bytes = Buffer.from(typeof body === "string" ? body : JSON.stringify(body));
    const request = {
      method: "POST",
      url: `http://models.dormouse.internal${path}`,
      headers: [],
      body: bytes,
      ...more,
    };
    let abort: () => unknown;
    const ended = new Promise((resolve) => {
      abort = gateway.send(request, (part) => parts.push(part) && part.done && resolve(part));
    });
    expect(parts).toEqual([]);
    const result = ended.then(({ usage, error }) => {
      const text = Buffer.concat(parts.flatMap(({ data }) => data ?? [])).toString();
      const { status, headers = [] } = parts[0].head ?? {};
      return { parts, status, headers: Object.fromEntries(headers), text, usage, error };
    });
    return { parts, abort, result };
  }
  return { gateway, server, seen, ...spies, start, send: (...args) => start(...args).result };
}
