import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { build } from "esbuild";
import { expect, onTestFinished, test, vi } from "vitest";
import { stampOf, taskKeyFor } from "../protocol/task-key.ts";
import { Backoff } from "./backoff.ts";
import { Client, RequestError, TaskFailedError } from "./index.ts";

const json =
  (status, body, headers = {}) =>
  (response) =>
    response.writeHead(status, headers).end(JSON.stringify(body));
const problem = (status, code, headers) => json(status, { code, detail: `detail of ${code}` }, headers);
const hangUp = (response) => response.destroy();
const event = (id) => `id: ${id}\nevent: note\ndata: ${JSON.stringify({ id, data: "é" })}\n\n`;
const stream = (response) => response.writeHead(200, { "content-type": "text/event-stream" });

/** A listener that misbehaves as told, one answer for each request. The last answer repeats. */
async function scripted(answers, options) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const { method, url, headers } = request;
    const count = requests.push({ method, url, key: headers["idempotency-key"], body: await text(request) });
    answers[Math.min(count, answers.length) - 1](response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const client = new Client({ url: `http://127.0.0.1:${server.address().port}/`, apiKey: "key", ...options });
  return { client, requests, session: client.agent("a").session("s/é") };
}

test("every retry of a task carries one key, whose time the fleet can read", async () => {
  const receipt = { task_id: "t", status: "queued" };
  const { session, requests } = await scripted([hangUp, json(502), problem(429, "inbox_full"), json(202, receipt)]);
  const before = Date.now();
  expect(await session.send("hi")).toEqual(receipt);
  const [{ key }] = requests;
  const sent = { method: "POST", url: "/v1/agents/a/sessions/s%2F%C3%A9/tasks", key, body: '{"input":"hi"}' };
  expect(requests).toEqual([sent, sent, sent, sent]);
  expect(stampOf(taskKeyFor("address", key))).toSatisfy((stamp) => stamp >= before && stamp <= Date.now());
});

test("a refusal is not retried", async () => {
  const { session, requests } = await scripted([problem(404, "unknown_agent")]);
  const refusal = { code: "unknown_agent", status: 404, message: "detail of unknown_agent" };
  await expect(session.send("hi")).rejects.toMatchObject(refusal);
  expect(requests).toHaveLength(1);
});

test("the error after giving up carries the key", async () => {
  const { session, requests } = await scripted([hangUp], { retryFor: "200ms" });
  const error = await session.send("hi").catch((thrown) => thrown);
  expect(error).toMatchObject({ code: "unreachable", idempotencyKey: requests[0].key });
});

test("a Retry-After beyond the time for retries ends them at once", async () => {
  const { session, requests } = await scripted([problem(503, "store_full", { "retry-after": "3600" })]);
  await expect(session.send("hi")).rejects.toMatchObject({ code: "store_full", retryAfterMs: 3_600_000 });
  expect(requests).toHaveLength(1);
});

test("a retry waits out Retry-After", async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const retry = vi.fn();
  void new Backoff(60_000).after(new RequestError("inbox_full", "", { status: 429, retryAfterMs: 2000 })).then(retry);
  await vi.advanceTimersByTimeAsync(2000);
  expect(retry).not.toHaveBeenCalled();
  await vi.advanceTimersByTimeAsync(101);
  expect(retry).toHaveBeenCalled();
});

test("run goes on waiting by the task's id", async () => {
  const running = { task_id: "t", status: "running" };
  const completed = { task_id: "t", status: "completed", output: 7 };
  const { session, requests } = await scripted([json(202, running), json(200, running), hangUp, json(200, completed)]);
  expect(await session.run("hi")).toBe(7);
  expect(requests.slice(1).map(({ url }) => url)).toEqual(Array(3).fill("/v1/tasks/t?wait=30000ms"));
});

test("run throws a failed task", async () => {
  const task = { task_id: "t", status: "failed", error: { code: "agent_error", message: "boom" } };
  const { session } = await scripted([json(200, task)]);
  const error = await session.run("hi").catch((thrown) => thrown);
  expect(error).toBeInstanceOf(TaskFailedError);
  expect(error.task).toEqual(task);
});

test("an abort ends a request with the caller's reason", async () => {
  const controller = new AbortController();
  const { session } = await scripted([() => controller.abort(new Error("changed my mind"))]);
  await expect(session.run("hi", { signal: controller.signal })).rejects.toThrow("changed my mind");
});

test("events resume after a break before the first, in the middle of one, and in silence", async () => {
  const { session, requests } = await scripted(
    [
      (response) => stream(response).end(),
      (response) => stream(response).end(event(6) + event(8).slice(0, -1)),
      (response) => stream(response).write(`: keep-alive\n\n${event(8)}`),
      (response) => stream(response).write(event(9)),
    ],
    { timeout: "1s" },
  );
  const ids = [];
  for await (const { id } of session.events({ after: 5 })) if (ids.push(id) === 3) break;
  expect(ids).toEqual([6, 8, 9]);
  expect(requests.map(({ url }) => url.split("?")[1])).toEqual(["after=5", "after=5", "after=6", "after=8"]);
});

test("what cannot travel in a request is refused before one is sent", async () => {
  const { client, session, requests } = await scripted([hangUp]);
  for (const id of [".", "..", "", "\ud800"]) expect(() => client.agent("a").session(id)).toThrow(/a session's id/);
  await expect(session.send("hi", { idempotencyKey: "a\nb" })).rejects.toThrow(/printable ASCII/);
  expect(() => new Client({ url: "localhost:7070", apiKey: "key" })).toThrow(/must look like http:/);
  expect(requests).toEqual([]);
});

test("it bundles for a browser", async () => {
  const options = { entryPoints: ["libs/client/index.ts"], bundle: true, platform: "browser", write: false };
  const { outputFiles } = await build(options);
  expect(outputFiles[0].text).not.toMatch(/\bBuffer\b|\bprocess\./);
});

test("a write is retried under its key only if its content can be had again", async () => {
  async function* chunks() {
    yield Buffer.from("abc");
  }
  const answers = [problem(503, "unavailable"), json(200, { status: "completed" })];
  for (const content of ["abc", new Blob(["abc"]), chunks]) {
    const { session, requests } = await scripted(answers);
    await session.files.write("a b/c", content);
    expect(requests).toEqual([requests[0], { ...requests[0], method: "PUT", body: "abc" }]);
  }
  const { session, requests } = await scripted(answers);
  await expect(session.files.write("a", chunks())).rejects.toMatchObject({ code: "unavailable" });
  expect(requests).toHaveLength(1);
});

test("a write that fails after a wait throws what the gateway would have", async () => {
  const failed = { status: "failed", error: { code: "limit_exceeded", message: "too large" } };
  const { session } = await scripted([json(202, { task_id: "t", status: "queued" }), json(200, failed)]);
  await expect(session.files.write("a", "")).rejects.toMatchObject(failed.error);
});

test("a read that breaks never joins the start of one file to the rest of another", async () => {
  const half = (response) =>
    response.writeHead(200, { etag: '"1"', "content-length": 4 }).write("ab", () => response.destroy());
  const { session } = await scripted([half, (response) => response.writeHead(200, { etag: '"2"' }).end("wxyz")]);
  await expect((await session.files.read("a")).text()).rejects.toMatchObject({ code: "changed" });
});
