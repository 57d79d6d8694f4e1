import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect, it } from "vitest";
import { checkReplay } from "../../libs/testing/index.ts";
import { worldOf } from "../../libs/testing/test-agents.ts";

setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc");

/** Makes one request, and gives all that the client was told. */
const client = (_ctx, { url, body, abortOn, ...options }) =>
  new Promise((resolve) => {
    const told = [];
    const start = Date.now();
    const noteError = (source) => (error) => {
      told.push(`${source} ${error.code ?? error.name} ${error.cause?.code ?? error.cause?.name ?? ""}`.trim());
    };
    const controller = new AbortController();
    const { request: send } = url.startsWith("https") ? require("node:https") : require("node:http");
    const request = send(url, { ...options, signal: controller.signal }, (response) => {
      const { location, "set-cookie": cookies } = response.headers;
      told.push(response.statusCode, ...(location ? [location, cookies] : []));
      response.on("data", (chunk) => {
        told.push(String(chunk));
        if (abortOn === String(chunk)) controller.abort();
      });
      response.on("error", noteError("response")).on("end", () => told.push("end"));
    });
    request.on("error", noteError("request"));
    request.on("timeout", () => request.destroy(Object.assign(new Error(), { code: `after ${Date.now() - start}` })));
    request.on("close", () => setImmediate(resolve, told));
    if (body) request.write(body[0], "hex");
    request.end(body?.[1]);
  });

const streamOf = (chunks) => new Response(ReadableStream.from(chunks).pipeThrough(new TextEncoderStream()));

it("sends the request as written, follows no redirect and keeps repeated headers", async (test) => {
  const requests = [];
  const fetch = async (request) => {
    requests.push([request.method, request.url, request.headers.get("x-mark"), await request.text()]);
    const headers = [
      ["location", "/next"],
      ["set-cookie", "a=1"],
      ["set-cookie", "b=2"],
    ];
    return new Response(Buffer.from("moved"), { status: 302, headers });
  };
  const session = (await worldOf(test, client, { fetch })).session();
  const request = {
    url: "https://api.example//a?b",
    method: "PUT",
    headers: { "X-Mark": "1: 2" },
    body: ["c3a9", "é"],
  };
  expect(await session.run(request)).toEqual([302, "/next", ["a=1", "b=2"], "moved", "end"]);
  expect(requests).toEqual([["PUT", "https://api.example//a?b", "1: 2", "éé"]]);
  expect((await session.run({ url: "http://api.example:8080/" }))[0]).toBe(403);
});

it("streams, and reports aborts, silence and lost connections as Node does", async (test) => {
  const signals = [];
  async function* body(path) {
    // The handler keeps only the signal, which must work on after a collection.
    await new Promise(setImmediate).then(() => collectGarbage());
    yield "one";
    await world.clock.sleep("1s");
    if (path === "/broken") throw Object.assign(new Error(), { code: "EPIPE" });
    yield "two";
    await world.clock.sleep("1m");
  }
  const fetch = ({ url, signal }) => {
    signals.push(signal);
    if (url.endsWith("/refused")) throw Object.assign(new Error(), { code: "ECONNREFUSED" });
    return streamOf(body(new URL(url).pathname));
  };
  const world = await worldOf(test, client, { fetch });
  const run = (path, options) => world.session().run({ url: `http://api.example${path}`, ...options });
  const reset = "response ECONNRESET";
  expect(await run("/", { abortOn: "one" })).toEqual([200, "one", "request ABORT_ERR 20", reset]);
  expect(signals[0].aborted).toBe(true);
  expect(await run("/")).toEqual([200, "one", "two", "end"]);
  expect(await run("/", { timeout: 5000 })).toEqual([200, "one", "two", "request after 6000", reset]);
  expect(await run("/broken")).toEqual([200, "one", `${reset} EPIPE`]);
  expect(await run("/refused")).toEqual(["request ECONNREFUSED"]);
});

it("keeps the requests of turns that share a process and an agent apart", async (test) => {
  const onTask = (ctx) => {
    const https = require("node:https");
    https.globalAgent.maxSockets = 1;
    return new Promise((resolve) =>
      https.get({ host: "api.example", path: `/${ctx.sessionId}`, agent: https.globalAgent }, (response) =>
        response.on("data", (chunk) => ctx.log.info(String(chunk))).on("end", () => resolve(null)),
      ),
    );
  };
  const fetch = ({ url }) => world.clock.sleep("1s").then(() => streamOf([url.at(-1)]));
  const world = await worldOf(test, onTask, { fetch });
  const sessions = ["a", "b"].map((id) => world.session(id));
  for (const session of sessions) await session.send(null);
  await world.clock.advance("1s");
  expect(await Promise.all(sessions.map((session) => session.logs()))).toEqual([["a"], ["b"]]);
});

it("replays a stream and a time-out from every record", async (test) => {
  async function* body() {
    yield "one";
    await world.clock.sleep("1m");
  }
  const world = await worldOf(test, client, { fetch: () => streamOf(body()) });
  const { task, cuts } = await checkReplay(world.session(), { url: "http://api.example/", timeout: 5000 });
  expect(task.output).toContain("request after 5000");
  // A cut that loses the start of the silence has it begin again.
  expect(new Set(cuts.map(({ outcome }) => outcome))).toEqual(new Set(["same", "clock_moved"]));
  expect(cuts.at(-1)).toMatchObject({ outcome: "same" });
});
