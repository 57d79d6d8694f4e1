import { EventEmitter, on, once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { brotliCompressSync, createGzip, deflateSync, gzipSync } from "node:zlib";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Broker } from "./broker.ts";
import { parseEgress } from "./rules.ts";

const LOOPBACK = [{ address: "127.0.0.1", family: 4 }];

/** A loopback server, and a broker for which every name resolves to it. */
async function setUp(handler, egress = (port) => [`127.0.0.1:${port}`]) {
  const seen = { connections: 0, requests: 0 };
  const server = createServer(handler).listen(0, "127.0.0.1");
  server.on("connection", () => seen.connections++).on("request", () => seen.requests++);
  await once(server, "listening");
  const { port } = server.address();
  const resolve = vi.fn(async () => LOOPBACK);
  const broker = new Broker(parseEgress(egress(port)), { valueBytes: 10_000 }, resolve);
  onTestFinished(async () => {
    await broker.close();
    server.close().closeAllConnections();
  });

  function start(request = {}) {
    const events = new EventEmitter();
    const queue = on(events, "part");
    const parts = [];
    const abort = broker.send({ method: "GET", url: `http://127.0.0.1:${port}/`, headers: [], ...request }, (part) => {
      parts.push(part);
      events.emit("part", part);
    });
    expect(parts).toEqual([]);
    return { parts, abort, next: async () => (await queue.next()).value[0] };
  }

  async function send(request = {}) {
    const { parts, next } = start(request);
    while (!(await next()).done);
    const body = Buffer.concat(parts.flatMap((part) => part.data ?? [])).toString();
    return { parts, body, head: parts[0].head, error: parts.at(-1).error };
  }
  return { server, port, seen, resolve, broker, start, send };
}

const ok = (_, response) => response.end("ok");
const encoded = (encoding, body) => (_, response) => response.setHeader("content-encoding", encoding).end(body);

describe("a response", () => {
  test("that is small is one part, and redirects are not followed", async () => {
    const { send, seen } = await setUp((_, response) => {
      response.writeEarlyHints({ link: "</a>; rel=preload" });
      response.writeHead(302, "Elsewhere", { location: "/next", "set-cookie": ["a=1", "b=2"] }).end("moved");
    });
    const { parts, head, body } = await send();
    expect(parts).toHaveLength(1);
    expect([head.status, head.statusText, body, seen.requests]).toEqual([302, "Elsewhere", "moved", 1]);
    expect(head.headers.filter(([name]) => name === "set-cookie").map(([, value]) => value)).toEqual(["a=1", "b=2"]);
  });

  test.each(["identity", "gzip"])("that streams flows piece by piece (%s)", async (encoding) => {
    const { server, start } = await setUp(() => {});
    const { next } = start();
    const [, response] = await once(server, "request");
    response.setHeader("content-encoding", encoding).flushHeaders();
    expect((await next()).head.status).toBe(200);
    const sink = encoding === "gzip" ? createGzip() : response;
    if (sink !== response) sink.pipe(response);
    for (const event of ["data: 1\n\n", "data: 2\n\n"]) {
      sink.write(event);
      sink.flush?.();
      expect(await next()).toEqual({ data: Buffer.from(event) });
    }
    sink.end();
    expect(await next()).toEqual({ done: true });
  });

  test.each([
    ["gzip", gzipSync("hello"), "hello"],
    ["deflate", deflateSync("hello"), "hello"],
    ["br", brotliCompressSync("hello"), "hello"],
    ["gzip", "", ""],
  ])("in %s is decoded into one part", async (encoding, sent, expected) => {
    const { parts, head, body, error } = await (await setUp(encoded(encoding, sent))).send();
    expect([parts.length, body, error]).toEqual([1, expected, undefined]);
    expect(head.headers.filter(([name]) => name.startsWith("content-"))).toEqual([]);
  });

  test.each([
    ["not gzip at all", "Z_DATA_ERROR"],
    [gzipSync("hello").subarray(0, 14), "Z_BUF_ERROR"],
  ])("that cannot be decoded is an error (%#)", async (sent, code) => {
    expect((await (await setUp(encoded("gzip", sent))).send()).error.code).toBe(code);
  });

  test.each([
    ["its length", (_, response) => response.setHeader("content-length", 10_001).flushHeaders()],
    ["its chunks", (_, response) => response.write(Buffer.alloc(10_001))],
    ["its decoded size", encoded("gzip", gzipSync(Buffer.alloc(5_000_000)))],
  ])("is cut off when over the limit by %s", async (_, handler) => {
    const { error, body } = await (await setUp(handler)).send();
    expect(error).toEqual({ code: "limit_exceeded", message: expect.stringContaining("limits.valueBytes (10000)") });
    expect(body.length).toBeLessThanOrEqual(10_000);
  });

  test("to HEAD may announce any length", async () => {
    const { send } = await setUp((_, response) => response.setHeader("content-length", 1e9).end());
    expect((await send({ method: "HEAD" })).head.headers).toContainEqual(["content-length", "1000000000"]);
  });
});

describe("a request", () => {
  test("keeps its body and headers, but not those of the connection", async () => {
    const { send, port } = await setUp(async (request, response) =>
      response.end(JSON.stringify([request.method, request.url, request.headers, await text(request)])),
    );
    const headers = { Host: "other.example", "Content-Length": "1", Upgrade: "h2c", Connection: "close", "X-A": "1" };
    const url = `http://127.0.0.1:${port}/a?b#c`;
    const { body } = await send({
      method: "POST",
      url,
      headers: Object.entries(headers),
      body: Uint8Array.of(104, 105),
    });
    const expected = { host: `127.0.0.1:${port}`, connection: "keep-alive", "content-length": "2", "x-a": "1" };
    expect(JSON.parse(body)).toEqual(["POST", "/a?b", expected, "hi"]);
  });

  test.each([
    [{ url: "no url" }, "ERR_INVALID_URL"],
    [{ url: "data:,text" }, "UND_ERR_INVALID_ARG"],
    [{ method: "GET /" }, "UND_ERR_INVALID_ARG"],
    [{ method: "CONNECT" }, "UND_ERR_INVALID_ARG"],
    [{ headers: [["x-a", "1\r\nx-b: 2"]] }, "UND_ERR_INVALID_ARG"],
    [{ headers: [["x a", "1"]] }, "UND_ERR_INVALID_ARG"],
  ])("%j is an error part", async (request, code) => {
    const { send, seen } = await setUp(ok);
    expect((await send(request)).parts).toEqual([{ error: { code, message: expect.any(String) }, done: true }]);
    expect(seen.requests).toBe(0);
  });

  test("reuses connections, and is not repeated when one drops", async () => {
    const { send, seen } = await setUp((request, response) =>
      seen.requests < 9 ? response.end() : request.socket.destroy(),
    );
    for (let sent = 0; sent < 9; sent++) await send();
    expect((await send()).error.code).toBe("UND_ERR_SOCKET");
    expect(seen.requests).toBe(10);
    // undici frees a connection one event-loop turn after its response, so two take turns.
    expect(seen.connections).toBeLessThanOrEqual(2);
  });

  test("to a closed port fails as in Node", async () => {
    const { send, server } = await setUp(ok);
    await once(server.close(), "close");
    expect((await send()).error.code).toBe("ECONNREFUSED");
  });

  test("that is aborted closes its connection and gives no more parts", async () => {
    const { server, start } = await setUp((_, response) => response.write("first"));
    const { next, abort, parts } = start();
    const [, response] = await once(server, "request");
    await next();
    abort();
    await once(response, "close");
    expect(parts).toHaveLength(1);
  });

  test("that is aborted at once is never sent", async () => {
    const { start, send, seen } = await setUp(ok);
    const aborted = [start(), start({ url: "no url" })];
    for (const { abort } of aborted) abort();
    await send();
    expect(aborted.flatMap(({ parts }) => parts)).toEqual([]);
    expect(seen.requests).toBe(1);
  });

  test("ends with an error when the broker closes", async () => {
    const { server, broker, send } = await setUp(() => {});
    const pending = send();
    await once(server, "request");
    await broker.close();
    expect((await pending).error.code).toBe("UND_ERR_DESTROYED");
    expect((await send()).error.code).toBe("UND_ERR_DESTROYED");
  });
});

describe("the rules", () => {
  test("refuse an unlisted name with a 403 and no look-up", async () => {
    const { send, port, resolve } = await setUp(ok);
    const { parts, head, body } = await send({ url: `http://api.test:${port}` });
    expect(parts).toHaveLength(1);
    expect(head).toMatchObject({ status: 403, headers: [["content-type", "application/problem+json"]] });
    expect(JSON.parse(body).detail).toContain(`add "api.test:${port}" to its egress list`);
    expect(resolve).not.toHaveBeenCalled();
  });

  test.each(["http", "https"])("refuse a listed name that resolves to an unlisted address (%s)", async (scheme) => {
    const { send, port, seen } = await setUp(ok, (port) => [`api.test:${port}`, `public:${port}`]);
    const { head, body } = await send({ url: `${scheme}://api.test:${port}` });
    expect([head.status, seen.connections]).toEqual([403, 0]);
    expect(JSON.parse(body).detail).toContain(`add "127.0.0.1:${port}"`);
  });

  test("check the addresses anew for each connection", async () => {
    const { send, port, resolve } = await setUp(
      (_, response) => response.setHeader("connection", "close").end("ok"),
      (port) => [`api.test:${port}`, `127.0.0.1:${port}`],
    );
    const url = `http://api.test:${port}`;
    const unlisted = { address: "127.0.0.2", family: 4 };
    resolve.mockResolvedValueOnce([unlisted, ...LOOPBACK]);
    expect((await send({ url })).body).toBe("ok");
    resolve.mockResolvedValueOnce([unlisted]);
    expect((await send({ url })).head.status).toBe(403);
    resolve.mockRejectedValueOnce(Object.assign(new Error("no such name"), { code: "ENOTFOUND" }));
    expect((await send({ url })).error.code).toBe("ENOTFOUND");
  });
});
