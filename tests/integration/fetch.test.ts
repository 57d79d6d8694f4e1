import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { startFleet, until } from "../support/fleet.ts";
import { listen } from "../support/turns.ts";

const ECHOED = ["accept", "authorization", "content-type", "cookie", "user-agent", "x-list"];
const ENCODERS = { gzip: gzipSync, deflate: deflateSync, br: brotliCompressSync };
const closed = [];

async function answer(request, response) {
  const { pathname, searchParams } = new URL(request.url, "http://any");
  const { status, to, coding, size, id } = Object.fromEntries(searchParams);
  const body = await buffer(request).catch(() => Buffer.alloc(0));
  response.on("close", () => closed.push(id));
  const routes = {
    "/echo": () => {
      const headers = Object.fromEntries(ECHOED.map((name) => [name, request.headers[name]]));
      const content = body.length > 1000 ? createHash("sha256").update(body).digest("hex") : body.toString("latin1");
      response.end(JSON.stringify({ method: request.method, url: request.url, headers, content }));
    },
    "/status": () => response.writeHead(Number(status), "As Asked", to ? { location: to } : {}).end(),
    "/loop": () => response.writeHead(302, { location: "/loop" }).end("moved"),
    "/cookies": () => response.writeHead(200, { "set-cookie": ["a=1", "b=2, 3"], "x-list": ["x", "y"] }).end(),
    "/coded": () => response.writeHead(200, { "content-encoding": coding }).end(ENCODERS[coding]("żółw ".repeat(99))),
    "/large": () => response.end(Buffer.alloc(Number(size), "abcdefg")),
    "/silent": () => {},
    "/endless": () => response.write("start"),
    "/reset": () => request.socket.destroy(),
    "/cut": () => response.write("start", () => request.socket.end()),
  };
  routes[pathname]();
}

const folder = mkdtempSync(join(tmpdir(), "dormouse-tls-"));

function tlsServer(name) {
  const [key, cert] = [join(folder, `${name}.key`), join(folder, `${name}.pem`)];
  const request = `req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=${name}`;
  const files = ["-keyout", key, "-out", cert];
  execFileSync("openssl", [...request.split(" "), "-addext", "subjectAltName=IP:127.0.0.1", ...files], {
    stdio: "pipe",
  });
  return createTlsServer({ key: readFileSync(key), cert: readFileSync(cert) }, answer);
}

let world: Awaited<ReturnType<typeof startFleet>>;
let servers = [];
let unlistedConnections = 0;
const urls = {};

beforeAll(async () => {
  const plain = ["url", "other", "unlisted"].map((name) => [name, createServer(answer), "http"]);
  servers = [...plain, ...["trusted", "untrusted"].map((name) => [name, tlsServer(name), "https"])];
  world = await startFleet({ env: { NODE_EXTRA_CA_CERTS: join(folder, "trusted.pem") } });
  const egress = [];
  for (const [name, server, protocol] of servers) {
    const host = await listen(server);
    urls[name] = `${protocol}://${host}`;
    if (name === "unlisted") server.on("connection", () => unlistedConnections++);
    else egress.push(host);
  }
  await world.deploy(`export default {
    name: "fetcher",
    egress: ${JSON.stringify(egress)},
    onTask: (_, code) => new Function("return " + code)()(${JSON.stringify(urls)}),
  };`);
});

afterAll(async () => {
  await world?.stop();
  for (const [, server] of servers) server.close().closeAllConnections();
  rmSync(folder, { recursive: true });
});

let sessions = 0;
const inSandbox = (code) => world.client.agent("fetcher").session(`s${++sessions}`).run(String(code));

const AS_NODE = {
  methods: ({ url }) =>
    Promise.all(
      ["GET", "HEAD", "POST", "put", "PATCH", "DELETE", "OPTIONS", "PROPFIND"].map(async (method) =>
        (await fetch(`${url}/echo?a=b c#hash`, { method })).text(),
      ),
    ),

  "request headers": async ({ url }) => {
    const headers = [
      ["X-List", "a"],
      ["x-list", "b"],
      ["Cookie", "c=d"],
      ["User-Agent", "mine"],
      ["Accept", "a/b"],
    ];
    const request = new Request(`${url}/echo`, { method: "POST", headers, body: "own" });
    return [await (await fetch(new URL(`${url}/echo`), { headers })).json(), await (await fetch(request)).json()];
  },

  "response headers": async ({ url }) => {
    const { headers } = await fetch(`${url}/cookies`);
    return [headers.getSetCookie(), headers.get("x-list"), headers.get("content-type")];
  },

  statuses: ({ url }) =>
    Promise.all(
      [200, 204, 304, 404, 503].map(async (asked) => {
        const response = await fetch(`${url}/status?status=${asked}#hash`);
        const { status, statusText, ok, type, body, url: from } = response.clone();
        return [status, statusText, ok, type, from, body === null, await response.text()];
      }),
    ),

  "request bodies": ({ url }) => {
    const bytes = new Uint8Array([9, 0, 255, 128, 9]);
    const bodies = ["żółw", "", bytes.subarray(1, 4), bytes.buffer, new URLSearchParams({ a: "b c" })];
    bodies.push(new Blob(["blob"], { type: "a/b" }), new Blob(["a ", "stream"]).stream(), Buffer.alloc(5e6, "xyz"));
    return Promise.all(
      bodies.map(async (body) => (await fetch(`${url}/echo`, { method: "POST", body, duplex: "half" })).json()),
    );
  },

  forms: async ({ url }) => {
    const body = new FormData();
    body.set("field", "value");
    body.set("file", new Blob([new Uint8Array([0, 255])], { type: "image/png" }), "a.png");
    const echo = await (await fetch(`${url}/echo`, { method: "POST", body })).text();
    return echo.replaceAll(/boundary=([^"]+)/.exec(echo)[1], "BOUNDARY");
  },

  "large responses": async ({ url }) => {
    const bytes = await (await fetch(`${url}/large?size=6000000`)).arrayBuffer();
    return Buffer.from(await crypto.subtle.digest("SHA-256", bytes)).toString("hex");
  },

  compression: ({ url }) =>
    Promise.all(["gzip", "deflate", "br"].map(async (coding) => (await fetch(`${url}/coded?coding=${coding}`)).text())),

  redirects: ({ url, other }) =>
    Promise.all(
      [301, 302, 303, 307, 308].flatMap((status) =>
        ["/echo", `${other}/echo`].map(async (to) => {
          const init = { method: "POST", body: "text", headers: { authorization: "secret", cookie: "a=b" } };
          const response = await fetch(`${url}/status?status=${status}&to=${to}`, init);
          return [response.url, response.redirected, await response.json()];
        }),
      ),
    ),

  "redirects that are not followed": async ({ url }) => {
    const { status, headers } = await fetch(`${url}/loop`, { redirect: "manual" });
    const failure = (init) => fetch(`${url}/loop`, init).catch((error) => [String(error), error.cause.message]);
    return [status, headers.get("location"), await failure({ redirect: "error" }), await failure()];
  },

  aborts: async ({ url }) => {
    const controller = new AbortController();
    const reader = (await fetch(`${url}/endless`, { signal: controller.signal })).body.getReader();
    await reader.read();
    controller.abort();
    const attempts = [
      reader.read(),
      fetch(`${url}/echo`, { signal: AbortSignal.abort(new RangeError("mine")) }),
      fetch(`${url}/silent`, { signal: AbortSignal.timeout(10) }),
      fetch(new Request(`${url}/silent`, { signal: controller.signal })),
    ];
    return Promise.all(attempts.map((attempt) => attempt.catch(String)));
  },

  "network errors": ({ url }) =>
    Promise.all(
      [`${url}/reset`, `${url}/cut`].map((target) =>
        fetch(target)
          .then((response) => response.text())
          .catch((error) => [error instanceof TypeError, error.message, error.cause.code]),
      ),
    ),

  "bad arguments": ({ url }) =>
    Promise.all(
      [["no url"], [url, { body: "on a GET" }], [url, { headers: { "a b": "c" } }], [url.replace("//", "//a:b@")]].map(
        ([target, init]) => fetch(target, init).catch(({ name }) => name),
      ),
    ),

  "data URLs": async () => (await fetch("data:text/plain;base64,aGk=")).text(),
};

describe.concurrent("fetch", () => {
  it.for(Object.keys(AS_NODE))("does as Node's does with %s", async (name) => {
    expect(await inSandbox(AS_NODE[name])).toEqual(await AS_NODE[name](urls));
  });

  it("closes the connection when a body is cancelled or the turn ends", async () => {
    await inSandbox(async ({ url }) => {
      await (await fetch(`${url}/endless?id=cancelled`)).body.cancel();
      await fetch(`${url}/endless?id=left`);
    });
    await until(() => closed.includes("left"));
    expect(closed.filter(Boolean)).toEqual(["cancelled", "left"]);
  });

  it("speaks HTTPS, and checks the certificate", async () => {
    const outcomes = await inSandbox(async ({ trusted, untrusted }) => [
      (await (await fetch(`${trusted}/echo`)).json()).method,
      await fetch(`${untrusted}/echo`).catch((error) => error.cause.code),
    ]);
    expect(outcomes).toEqual(["GET", "DEPTH_ZERO_SELF_SIGNED_CERT"]);
  });

  it("gets a 403 that names the missing rule, also after a redirect", async () => {
    const refusals = await inSandbox(({ url, unlisted }) =>
      Promise.all(
        [`${unlisted}/echo`, `${url}/status?status=307&to=${unlisted}/echo`].map(async (target) => {
          const response = await fetch(target);
          return [response.status, (await response.json()).detail];
        }),
      ),
    );
    const refusal = [403, expect.stringContaining(`add "${new URL(urls.unlisted).host}" to its egress list`)];
    expect(refusals).toEqual([refusal, refusal]);
    expect(unlistedConnections).toBe(0);
  });

  it("refuses a body over the limit in either direction", async () => {
    const errors = await inSandbox(async ({ url }) => [
      await fetch(`${url}/echo`, { method: "POST", body: "x".repeat(17e6) }).catch(String),
      await fetch(`${url}/large?size=17000000`).catch(String),
    ]);
    expect(errors).toEqual(Array(2).fill(expect.stringMatching(/^LimitError.*limits\.valueBytes \(16777216\)/)));
  });
});
