import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { connect, createServer as createTcpServer } from "node:net";
import { Duplex } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { connect as connectTls } from "node:tls";
import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { listen, startProxy } from "../../tests/support/proxy.ts";

const until = (check) => vi.waitFor(check, { timeout: 30_000, interval: 5 });

async function echo(request, response) {
  const body = await text(request).catch(() => "cut");
  response.end(JSON.stringify({ url: request.url, headers: request.headers, body }));
}

/** A server on loopback as `at`, and a proxy that lists it by name and by address. */
async function setUp(server = createServer(echo), options = (_) => ({})) {
  const seen = { connections: 0, requests: [] };
  server.on("connection", () => seen.connections++).on("request", ({ url }) => seen.requests.push(url));
  const port = await listen(server);
  const proxy = await startProxy({ egress: [`listed.test:${port}`, `127.0.0.1:${port}`], ...options(port) });
  const open = () => connect({ port: proxy.port, host: "127.0.0.1", allowHalfOpen: true }).on("error", () => {});
  /** Gives all that comes back until the proxy hangs up. */
  function send(data) {
    const socket = open();
    socket.write(data);
    return text(socket).catch(() => "");
  }
  async function tunnel(authority) {
    const socket = open();
    socket.write(connectTo(authority));
    expect(String(await once(socket, "data"))).toMatch(/^HTTP\/1.1 200/);
    return socket;
  }
  return { ...proxy, at: `listed.test:${port}`, serverPort: port, seen, open, send, tunnel };
}

const head = (line, ...headers) => [`${line} HTTP/1.1`, ...headers, "", ""].join("\r\n");
const get = (url, ...headers) => head(`GET ${url}`, "Connection: close", ...headers);
const connectTo = (authority) => head(`CONNECT ${authority}`);
const echoIn = (answer) => JSON.parse(answer.slice(answer.indexOf("{")));

/** A connection whose client takes `writes` writes, and then no more. */
function stalledClient(proxy, data, writes = Number.POSITIVE_INFINITY) {
  const client = new Duplex({
    read() {},
    write(chunk, _, done) {
      client.received += chunk.toString("latin1", 0, 200);
      if (writes-- > 0) done();
    },
  });
  client.received = "";
  client.push(data);
  proxy.accept(client);
  return client;
}

describe.each([
  ["a request", (at) => get(`http://${at}/`)],
  ["a tunnel", (at) => connectTo(at) + get("/", "Host: any")],
])("%s", (_, ask) => {
  test("to an unlisted host is refused and recorded, with no look-up", async () => {
    const { send, at, decisions, lookup, seen } = await setUp(undefined, () => ({ egress: [] }));
    const refusal = `The agent may not reach ${at}. To allow it, add "${at}" to its codeSandbox.egress list.`;
    const answer = await send(ask(at));
    expect(answer).toContain(`HTTP/1.1 403 ${refusal}\r\n`);
    expect(answer).toContain(`\r\n\r\n${refusal}\n`);
    expect(decisions).toEqual([expect.objectContaining({ refusal })]);
    expect([lookup.mock.calls.length, seen.connections]).toEqual([0, 0]);
  });

  test("to a listed name at an unlisted private address is refused", async () => {
    const { send, at, decisions, seen } = await setUp(undefined, (port) => ({ egress: [`public:${port}`] }));
    expect(await send(ask(at))).toMatch(/^HTTP\/1.1 403 .* resolves to 127.0.0.1/);
    expect(decisions.map(({ refusal }) => refusal)).toEqual([undefined, expect.stringContaining("only when listed")]);
    expect(seen.connections).toBe(0);
  });

  test("goes to the address that was checked", async () => {
    const { send, at, serverPort, lookup } = await setUp();
    const other = createServer((_, response) => response.end("unlisted")).listen(serverPort, "127.0.0.3");
    onTestFinished(() => void other.close());
    const [unlisted, listed] = ["127.0.0.3", "127.0.0.1"].map((address) => ({ address, family: 4 }));
    lookup.mockResolvedValue([unlisted]).mockResolvedValueOnce([unlisted, listed]);
    expect(echoIn(await send(ask(at))).url).toBe("/");
    expect(await send(ask(at))).toMatch(/^HTTP\/1.1 403/);
  });

  test("waits for its record, and does not go if that fails", async () => {
    const { send, at, record, lookup, seen } = await setUp();
    let fail;
    record.mockReturnValueOnce(new Promise((_, reject) => (fail = reject)));
    const answer = send(ask(at));
    await until(() => expect(record).toHaveBeenCalled());
    // A whole later exchange gives the first every chance to leave.
    await send(ask(at));
    fail(new Error("over the\r\nlimit"));
    expect(await answer).toMatch(/^HTTP\/1.1 503 .*over the\?\?limit/);
    expect([lookup.mock.calls.length, seen.connections]).toEqual([1, 1]);
  });

  test("to a name that does not resolve gets a 502 with the cause", async () => {
    const { send, at, lookup } = await setUp();
    lookup.mockRejectedValue(new Error("ENOTFOUND"));
    expect(await send(ask(at))).toMatch(/^HTTP\/1.1 502 .*ENOTFOUND/);
  });

  test("is read from the host no faster than the sandbox takes it, and ends with the proxy", async () => {
    const piece = Buffer.alloc(1 << 20);
    let flooded;
    const server = createServer((request, response) => {
      if (request.url === "/other") return response.end(piece);
      flooded = response;
      for (let count = 0; count < 64; count++) response.write(piece);
    });
    const { proxy, at, send } = await setUp(server);
    const client = stalledClient(proxy, ask(at), 1);
    await until(() => expect(flooded).toBeDefined());
    for (let count = 0; count < 80; count++) await send(get(`http://${at}/other`));
    expect(flooded.writableLength).toBeGreaterThan(0);
    proxy.close();
    await once(flooded, "close");
    expect([client.destroyed, stalledClient(proxy, ask(at)).destroyed]).toEqual([true, true]);
  });
});

describe("a request", () => {
  test("has the URL's host and no hop-by-hop headers, and is recorded short, without its query or password", async () => {
    const { send, at, decisions } = await setUp();
    const path = `/${"p".repeat(2000)}`;
    const headers = [
      "Host: other.test",
      "Connection: x-hop",
      "X-Hop: 1",
      "Proxy-Authorization: a",
      "TE: b",
      "X-Kept: 1",
    ];
    expect(echoIn(await send(get(`http://me:password@${at}/a?key=1`, ...headers)))).toEqual({
      url: "/a?key=1",
      headers: { host: at, "x-kept": "1", connection: "keep-alive" },
      body: "",
    });
    await send(get(`http://${at}${path}`));
    expect(decisions.map(({ target }) => target)).toEqual([`http://${at}/a`, `http://${at}${path}`.slice(0, 512)]);
  });

  const hidden = head("GET /hidden", "Host: other.test");
  test.each([
    ["chunked", ["Transfer-Encoding: chunked"], `${hidden.length.toString(16)}\r\n${hidden}\r\n0\r\n\r\n`],
    ["of a length that Connection names", ["Connection: content-length", `Content-Length: ${hidden.length}`], hidden],
    ["after many headers", [...Array(2100).fill("a: b"), `Content-Length: ${hidden.length}`], hidden],
  ])("keeps a body that is %s a body", async (_, headers, body) => {
    const { send, at, seen } = await setUp();
    expect(echoIn(await send(get(`http://${at}/`, ...headers) + body)).body).toBe(hidden);
    expect(seen.requests).toEqual(["/"]);
  });

  test("shares its connections with the next, which is checked by itself", async () => {
    const { send, at, seen, decisions } = await setUp();
    const refused = `${head("POST http://unlisted.test/", "Content-Length: 2")}no`;
    const answers = await send(head(`GET http://${at}/1`) + refused + get(`http://${at}/2`));
    expect(answers.match(/HTTP\/1.1 \d+/g)).toEqual(["HTTP/1.1 200", "HTTP/1.1 403", "HTTP/1.1 200"]);
    expect(seen).toEqual({ connections: 1, requests: ["/1", "/2"] });
    expect(decisions).toHaveLength(3);
  });

  test("streams both ways, and a response that breaks off does so for the client too", async () => {
    let upstream;
    const { open, at } = await setUp(createServer((request, response) => (upstream = request.pipe(response))));
    const socket = open();
    socket.write(`${head(`POST http://${at}/`, "Transfer-Encoding: chunked")}4\r\nping\r\n`);
    let answer = "";
    socket.on("data", (data) => (answer += data));
    await until(() => expect(answer).toContain("ping"));
    upstream.destroy();
    await once(socket, "end");
    expect(answer).not.toMatch(/0\r\n\r\n$/);
  });

  test.each(["junk", "", "HTTP/1.1 099 Low\r\n\r\n", "HTTP/1.1 101 Go\r\nUpgrade: a\r\nConnection: upgrade\r\n\r\n"])(
    "that the host answers with %j gets a 502",
    async (answer) => {
      const { send, at } = await setUp(createTcpServer((socket) => socket.once("data", () => socket.end(answer))));
      expect(await send(get(`http://${at}/`))).toMatch(/^HTTP\/1.1 502/);
    },
  );

  test.each([
    [get("/path"), 400],
    [get("ftp://listed.test/"), 400],
    [get(`http://${"a".repeat(300)}.test/`), 400],
    [get("http://*.test/"), 400],
    [connectTo("listed.test"), 400],
    [connectTo("me@listed.test:443"), 400],
    [get("http://listed.test/", `Long: ${"a".repeat(33_000)}`), 431],
  ])("that is malformed (%#) is not recorded", async (request, status) => {
    const { proxy, decisions } = await setUp();
    const client = stalledClient(proxy, request);
    await until(() => expect(client.received).toContain(`HTTP/1.1 ${status}`));
    expect(decisions).toEqual([]);
  });
});

describe("a tunnel", () => {
  test("carries bytes both ways, and each direction ends by itself", async () => {
    const server = createTcpServer({ allowHalfOpen: true }, (socket) => socket.pipe(socket));
    const { tunnel, at, decisions } = await setUp(server);
    const data = Buffer.concat([Buffer.from("plain"), randomBytes(4 << 20)]);
    expect((await buffer((await tunnel(at)).end(data))).equals(data)).toBe(true);
    expect(decisions).toEqual([{ method: "CONNECT", target: at }]);
  });

  test("passes nothing on when TLS asks for another name", async () => {
    let received;
    const server = createTcpServer((socket) => (received = buffer(socket)));
    const { tunnel, at, decisions } = await setUp(server);
    await once(connectTls({ socket: await tunnel(at), servername: "neighbour.test" }), "error");
    expect(await received).toHaveLength(0);
    expect(decisions[1]).toEqual({
      method: "CONNECT",
      target: at,
      refusal: expect.stringContaining("TLS for that name"),
    });
  });
});

describe("git's secret", () => {
  const SECRET = "s3cret/password";
  const BASIC = btoa(`me:${SECRET}`);
  const setUpGit = (handler) =>
    setUp(createServer(handler), (port) => ({
      egress: [],
      git: [{ url: `http://127.0.0.1:${port}/acme`, username: "me", secret: "TOKEN" }],
      secrets: { TOKEN: SECRET },
    }));
  const refs = (port) => `http://127.0.0.1:${port}/acme/app/info/refs?service=git-upload-pack`;

  test("is added, and masked in the response", async () => {
    let sent;
    const { send, serverPort } = await setUpGit(({ headers }, response) => {
      sent = headers;
      response.writeHead(200, SECRET, { location: `/${SECRET}`, "set-cookie": "session=1" }).write(SECRET.slice(0, 6));
      response.end(`${SECRET.slice(6)} ${headers.authorization} s3c`);
    });
    const answer = await send(
      get(refs(serverPort), "Authorization: mine", "Range: bytes=0-3", "Accept-Encoding: gzip"),
    );
    expect(sent).toMatchObject({ authorization: `Basic ${BASIC}`, "accept-encoding": "identity" });
    expect(sent.range).toBeUndefined();
    expect(answer).toMatch(/\*{15} Basic \*{24} \r\n3\r\ns3c/);
    for (const leak of ["s3cret", "password", "session"]) expect(answer).not.toContain(leak);
  });

  test("opens no other path, and no compressed response comes back", async () => {
    const { send, serverPort } = await setUpGit((_, response) => response.setHeader("content-encoding", "gzip").end());
    expect(await send(get(`http://127.0.0.1:${serverPort}/acme/app/settings`))).toMatch(/^HTTP\/1.1 403/);
    expect(await send(get(refs(serverPort)))).toMatch(/^HTTP\/1.1 502 .*compressed/);
  });
});

describe("a sandbox", () => {
  test("has 256 connections, counting those that hung up on a pending record", async () => {
    const { proxy, record, at, seen, send } = await setUp();
    let commit;
    record.mockReturnValue(new Promise((resolve) => (commit = resolve)));
    const clients = Array.from({ length: 256 }, () => stalledClient(proxy, connectTo(at)));
    await until(() => expect(record).toHaveBeenCalledTimes(256));
    await Promise.all(clients.map((client) => once(client.destroy(), "close")));
    expect(await send("")).toMatch(/^HTTP\/1.1 503 .*256 connections/);
    commit();
    expect(await send(get(`http://${at}/`))).toMatch(/^HTTP\/1.1 200/);
    expect(seen.connections).toBe(1);
  });

  test("cannot queue requests without end", async () => {
    const { proxy, at, record } = await setUp();
    await once(stalledClient(proxy, head(`GET http://${at}/`).repeat(100)), "close");
    expect(record).not.toHaveBeenCalled();
  });

  test("loses a connection after ten idle minutes", async () => {
    const { proxy } = await setUp();
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
    onTestFinished(() => void vi.useRealTimers());
    const client = stalledClient(proxy, "GET ");
    await vi.advanceTimersByTimeAsync(9 * 60_000);
    client.push("http");
    await vi.advanceTimersByTimeAsync(9 * 60_000);
    expect(client.destroyed).toBe(false);
    await vi.advanceTimersByTimeAsync(60_000);
    expect(client.destroyed).toBe(true);
  });

  test("throws nothing in the node and leaks no connection, whatever it sends", async () => {
    const { proxy, at, send, decisions } = await setUp();
    const line = fc.constantFrom(
      ...["GET", "HEAD", "POST"].flatMap((method) => [`${method} http://${at}/%`, `${method} http://unlisted.test`]),
      ...[`GET https://${at}`, `CONNECT ${at}`, "CONNECT unlisted.test:1", "CONNECT [::g]:1", "PRI *"],
    );
    const header = fc.constantFrom(
      ...["Transfer-Encoding: chunked", "Content-Length: 5", "Expect: 100-continue", "Expect: a", "Connection: close"],
      ...["Connection: upgrade\r\nUpgrade: a", "Trailer: a", "A: \xff", "__proto__: a"],
    );
    const body = fc.constantFrom("", "", "", "12345", "1\r\na\r\n0\r\n\r\n", "\x16\x03\x01\x00\x02\x01\x00");
    const whole = fc.tuple(line, fc.array(header, { maxLength: 2 }), body).map(([a, b, c]) => head(a, ...b) + c);
    const junk = fc.string({ unit: "binary-ascii", maxLength: 3 });
    const damaged = fc
      .tuple(whole, fc.nat(80), junk)
      .map(([data, cut, more]) => data.slice(0, cut) + more + data.slice(cut + 1));
    const piece = fc.oneof({ arbitrary: whole, weight: 3 }, damaged);
    const steps = fc.array(fc.tuple(piece, fc.nat(6)), { maxLength: 10 });
    const property = fc.asyncProperty(steps, fc.nat(12), fc.boolean(), async (pieces, writes, breaks) => {
      const client = stalledClient(proxy, "", writes);
      for (const [data, pauses] of pieces) {
        client.push(data, "latin1");
        for (let count = 0; count < pauses; count++) await new Promise(setImmediate);
      }
      client.destroy(breaks ? new Error("reset") : undefined);
    });
    // Vitest fails on an uncaught error, and these runs are several times the limit on connections.
    await fc.assert(property, { seed: 1, numRuns: 1000 });
    expect(decisions.length).toBeGreaterThan(100);
    await until(async () => {
      const clients = Array.from({ length: 255 }, () => stalledClient(proxy, ""));
      const answer = await send(get(`http://${at}/`));
      for (const client of clients) client.destroy();
      expect(answer).toMatch(/^HTTP\/1.1 200/);
    });
  });
});
