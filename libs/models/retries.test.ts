import { describe, expect, test, vi } from "vitest";
import { event, json, KEY, startModelGateway, startStream } from "../../tests/support/model-gateway.ts";

const STREAMED = { model: "m", stream: true };
const TOKEN = event({ choices: [{ delta: { content: "word" } }] });
const failingOnce = (fail) => (response, _, count) => (count === 1 ? fail(response) : json(response));
const FALLBACK = { providers: { spare: {} }, aliases: { m: ["main/a", "spare/b"] } };

describe("keys", () => {
  const providers = { main: { keys: ["a", "b", "c"] } };

  test("take turns", async () => {
    const { send, seen } = await startModelGateway((response) => json(response), { providers });
    for (let call = 0; call < 4; call++) await send();
    expect(seen.map(({ key }) => key).join("")).toBe("abca");
  });

  test.each([401, 403, 429])("rest after a %i while the others serve", async (status) => {
    const handler = failingOnce((response) => json(response, {}, status, { "retry-after": "600" }));
    const { send, seen } = await startModelGateway(handler, { providers, retries: 0 });
    for (let call = 0; call < 5; call++) expect((await send()).status).toBe(200);
    expect(seen.map(({ key }) => key).join("")).toBe("abcbcb");
  });

  test("are still tried when all rest", async () => {
    const { send } = await startModelGateway(failingOnce((response) => json(response, {}, 403)));
    expect([(await send()).status, (await send()).status]).toEqual([403, 200]);
  });

  test("are taken out of errors and never logged", async () => {
    const quote = `{"error":{"message":"${KEY}, ${KEY.replace("/", "\\/")} or sk-te*****yone é"}}`;
    const { send, log } = await startModelGateway((response, { body }) =>
      body.stream
        ? startStream(response).end(`data: ${quote}\n\n`)
        : response.writeHead(401, KEY, { "x-request-id": KEY }).end(quote),
    );
    for (const body of [{ model: "m" }, STREAMED]) {
      const { text, parts } = await send(body);
      expect(text).toMatch(/"\[redacted\], \[redacted\] or \[redacted\] é"/);
      expect(JSON.stringify([parts[0].head, log.warn.mock.calls])).not.toContain("sk-test");
    }
  });
});

describe("a retry", () => {
  test.each([
    ["a 529", (response) => json(response, {}, 529)],
    ["a dropped connection", (response) => response.destroy()],
    ["half a body", (response) => response.write("{", () => response.destroy())],
    ["half a first event", (response) => startStream(response).write("data: {", () => response.destroy())],
  ])("hides %s", async (_, fail) => {
    const { send } = await startModelGateway(failingOnce(fail));
    expect(await send()).toMatchObject({ status: 200, parts: [{ done: true }], usage: { input: 7, output: 3 } });
  });

  test.each([{ "retry-after-ms": "100", "retry-after": "600" }, { "retry-after": "0.1" }])(
    "waits for %j",
    async (headers) => {
      const { send, seen } = await startModelGateway(failingOnce((response) => json(response, {}, 429, headers)));
      expect((await send()).status).toBe(200);
      expect(seen[1].at - seen[0].at).toBeGreaterThan(90);
    },
  );

  test.each([
    [503, {}, {}, 3],
    [429, { "retry-after": "600" }, {}, 1],
    [503, { "retry-after": "Fri, 01 Jan 2100 00:00:00 GMT" }, {}, 1],
    [500, { "x-should-retry": "false" }, {}, 1],
    [429, {}, { error: { code: "insufficient_quota" } }, 1],
    [404, {}, {}, 1],
  ])("ends, after %i %j %j, with attempt %i", async (status, headers, body, attempts) => {
    const { send, seen } = await startModelGateway((response) => json(response, body, status, headers), { retries: 2 });
    expect(await send()).toMatchObject({
      status,
      text: JSON.stringify(body),
      headers: { ...headers, "x-should-retry": "false" },
    });
    expect(seen).toHaveLength(attempts);
  });

  test("never follows what the agent has seen", async () => {
    const { start, seen } = await startModelGateway((response) => startStream(response).write(TOKEN), FALLBACK);
    const { parts, result } = start(STREAMED);
    await vi.waitUntil(() => parts.length, 30_000);
    seen[0].socket.destroy();
    expect(await result).toMatchObject({
      text: TOKEN,
      error: { code: "UND_ERR_SOCKET" },
      usage: { output: 1, estimated: true },
    });
    expect(seen).toHaveLength(1);
  });
});

test.each([
  [500, "a a b", "spare/b"],
  [404, "a b", "spare/b"],
  [400, "a", "main/a"],
])("after a %i the models tried are %s", async (status, tried, model) => {
  const handler = (response, { body }) => json(response, undefined, body.model === "a" ? status : 200);
  const { send, seen } = await startModelGateway(handler, { ...FALLBACK, retries: 1 });
  expect([(await send()).usage.model, seen.map(({ body }) => body.model).join(" ")]).toEqual([model, tried]);
});

describe("silence", () => {
  test.each([
    ["firstByteTimeout", STREAMED],
    ["unstreamedTimeout", { model: "m" }],
  ])("past %s is a 504, even after a head", async (setting, body) => {
    const { send, log } = await startModelGateway((response) => startStream(response).flushHeaders(), {
      [setting]: "20ms",
      retries: 1,
    });
    expect(await send(body)).toMatchObject({ status: 504, text: expect.stringContaining(`models.${setting} (20 ms)`) });
    expect(log.warn).toHaveBeenCalledTimes(2);
  });

  test("within a stream ends it", async () => {
    const { send } = await startModelGateway((response) => startStream(response).write(TOKEN), { idleTimeout: "20ms" });
    expect(await send(STREAMED)).toMatchObject({
      text: TOKEN,
      error: { message: expect.stringContaining("models.idleTimeout") },
    });
  });

  test("of a call that is not streamed may outlast the other time-outs", async () => {
    const slow = (response) => setTimeout(() => json(response), 50);
    const { send } = await startModelGateway(slow, { firstByteTimeout: "1ms", idleTimeout: "10ms", retries: 0 });
    expect((await send()).status).toBe(200);
  });
});

describe("rate limits", () => {
  const limited = { main: { requestsPerMinute: 10, tokensPerMinute: 1000 }, spare: {} };
  const costs = (admit) => admit.mock.calls.map(([{ bucket, cost }]) => `${bucket} ${cost}`);
  const settled = (admit, expected) => vi.waitFor(() => expect(costs(admit)).toEqual(expected), 30_000);

  test("are reserved, waited for and settled, only where set", async () => {
    const { send, admit, seen } = await startModelGateway((response) => json(response), {
      providers: limited,
      admit: async () => 50,
    });
    await send({ model: "spare/m" });
    await send();
    await settled(admit, ["main:requests 1", "main:tokens 4", "main:tokens 6"]);
    expect(admit).toHaveBeenCalledWith({ bucket: "main:tokens", perMinute: 1000, cost: 4, maxWaitMs: 60_000 });
    expect(seen[1].at - seen[0].at).toBeGreaterThan(40);
  });

  test("with no room refund the other bucket, then fall back or refuse", async () => {
    const admit = async ({ bucket }) => (bucket === "main:tokens" ? null : 0);
    const setup = await startModelGateway((response) => json(response), { ...FALLBACK, providers: limited, admit });
    expect((await setup.send()).usage.model).toBe("spare/b");
    await settled(setup.admit, ["main:requests 1", "main:tokens 4", "main:requests -1"]);
    expect((await setup.send({ model: "main/a" })).status).toBe(429);
    expect(setup.seen).toHaveLength(1);
  });

  test("get back the tokens of a failed attempt", async () => {
    const { send, admit } = await startModelGateway((response) => json(response, {}, 400), { providers: limited });
    await send();
    await settled(admit, ["main:requests 1", "main:tokens 4", "main:tokens -4"]);
  });

  test("get back all of a call that is aborted while it waits", async () => {
    const { start, admit, seen } = await startModelGateway(json, { providers: limited, admit: async () => 50_000 });
    const { abort } = start();
    await settled(admit, ["main:requests 1", "main:tokens 4"]);
    expect(abort()).toBeUndefined();
    await settled(admit, ["main:requests 1", "main:tokens 4", "main:requests -1", "main:tokens -4"]);
    expect(seen).toEqual([]);
  });

  test("that cannot be checked let the call through", async () => {
    const admit = () => Promise.reject(new Error("away"));
    const { send, log } = await startModelGateway((response) => json(response), { providers: limited, admit });
    expect((await send()).status).toBe(200);
    expect(log.warn).toHaveBeenCalledWith({ bucket: "main:tokens", reason: "away" }, expect.any(String));
  });
});
