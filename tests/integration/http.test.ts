import { once } from "node:events";
import { get } from "node:http";
import { json } from "node:stream/consumers";
import fc from "fast-check";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Client } from "../../libs/client/index.ts";
import { type ProbeFleet, sessionPath, startProbeFleet } from "../support/probe.ts";

const ACME_KEY = "key-of-the-tenant-acme";
const WAIT = "?wait=50s";
let probe: ProbeFleet;

beforeAll(async () => {
  probe = await startProbeFleet({ DORMOUSE_API_KEYS: `acme:${ACME_KEY}` });
});
afterAll(() => probe?.stop());

/** For a name that a test wants to itself, without the cost of a build. */
const bundleOf = (name, output) => ({
  code: `module.exports = { default: { name: "${name}", skills: ["s"], onTask: (ctx) => ["${output}", ctx.state.turns = (ctx.state.turns ?? 0) + 1] } };`,
});

async function pagesOf(list, options, key) {
  const pages = [];
  for (let cursor: string | null | undefined; cursor !== null; ) {
    const page = await list({ ...options, cursor });
    pages.push(page.items.map((item) => item[key]));
    cursor = page.next_cursor;
  }
  return pages;
}

describe("tasks", () => {
  test("a 202 says where to follow the task through queued, running and completed", async () => {
    const first = await probe.post("steps", { hold: "steps" });
    const release = await probe.held("steps");
    const { status, headers, body } = await probe.post("steps", { echo: "done" });
    expect(status).toBe(202);
    expect(body).toEqual({
      task_id: expect.any(String),
      agent: "probe",
      session_id: "steps",
      trace_id: expect.stringMatching(/^[0-9a-f]{32}$/),
      status: "queued",
    });
    const location = headers.get("location");
    expect(location).toBe(`/v1/tasks/${body.task_id}`);
    expect((await probe.client.task(first.body.task_id)).status).toBe("running");
    expect((await probe.request("GET", location)).body).toEqual(body);
    const waiting = probe.request("GET", location + WAIT);
    release();
    expect(await waiting).toMatchObject({ status: 200, body: { ...body, status: "completed", output: "done" } });
  });

  test.each([false, 0, "", [], { a: [null, "é\u2028😀\ud800"] }])("a wait gives the output %j", async (echo) => {
    const { status, body } = await probe.post("outputs", { echo }, WAIT);
    expect([status, body.status, body.output]).toEqual([200, "completed", echo]);
  });

  test("a wait gives a failed task's error, with a 200", async () => {
    const { status, body } = await probe.post("fails", { fail: "no such order" }, WAIT);
    expect([status, body.status]).toEqual([200, "failed"]);
    expect(body.error).toMatchObject({ code: "agent_error", name: "RangeError", message: "no such order" });
  });

  test("a wait that runs out gives the task as it stands, and the task goes on", async () => {
    const { status, body } = await probe.post("slow", { hold: "slow", echo: 1 }, "?wait=100ms");
    expect(status).toBe(202);
    const release = await probe.held("slow");
    expect((await probe.client.task(body.task_id, { wait: "100ms" })).status).toBe("running");
    release();
    expect(await probe.client.task(body.task_id, { wait: "50s" })).toMatchObject({ status: "completed", output: 1 });
  });

  test.each(["order 17", "01900000-0000-7000-8000-000000000000"])(
    "the key %j names one task while it runs, after it ends and after hibernation",
    async (key) => {
      const hold = `repeat-${key.length}`;
      const send = (input, query) => probe.post(key, input, query, { "idempotency-key": key });
      const { task_id, trace_id } = (await send({ hold })).body;
      const expectOneTask = async (query, task) => {
        expect((await send({ hold }, query)).body).toMatchObject({ task_id, trace_id, ...task });
        expect(await send("other", query)).toMatchObject({ status: 422, body: { code: "idempotency_conflict" } });
      };
      const release = await probe.held(hold);
      await expectOneTask("", { status: "running" });
      release();
      await expectOneTask(WAIT, { output: { turn: 1 } });
      await expectOneTask("", { status: "completed" });
      await probe.session(key).hibernate();
      await expectOneTask(WAIT, { output: { turn: 1 } });
      expect((await probe.session(key).get()).state.turns).toBe(1);
    },
  );

  test("a task takes its trace from traceparent, unless that is malformed", async () => {
    const trace = "4bf92f3577b34da6a3ce929d0e0e4736";
    const traceOf = async (traceparent) => (await probe.post("traced", 1, WAIT, { traceparent })).body.trace_id;
    expect(await traceOf(`00-${trace}-00f067aa0ba902b7-01`)).toBe(trace);
    expect(await traceOf(`00-${trace}-01`)).toMatch(new RegExp(`^(?!${trace})[0-9a-f]{32}$`));
  });
});

describe("sessions", () => {
  test("GET shows a hibernated session's state as JSON and does not wake it", async () => {
    const session = probe.session("rich");
    await session.run({ rich: true });
    const summary = await session.hibernate();
    const rich = { when: "1970-01-01T00:00:00.000Z", map: [["a", 1]], set: [2], bytes: "AQID", big: `${2n ** 64n}` };
    expect(await session.get()).toEqual({
      ...summary,
      state: { turns: 1, rich },
      state_version: 1,
      tokens: 0,
      schedules: [],
    });
    expect((await probe.client.agent("probe").sessions({ prefix: "rich" })).items).toEqual([summary]);
  });

  test("a list comes in pages, in byte order, filtered by prefix and status", async () => {
    const ids = ["list/", "list/a", "list/a b", "list/b", "list/é", "list/😀"];
    await Promise.all([...ids, "list", "list0"].map((id) => probe.session(id).run(1)));
    await Promise.all([1, 3, 4].map((index) => probe.session(ids[index]).hibernate()));
    const pages = (options) =>
      pagesOf(probe.client.agent("probe").sessions, { prefix: "list/", ...options }, "session_id");
    expect(await pages({ limit: 3 })).toEqual([ids.slice(0, 3), ids.slice(3)]);
    expect(await pages({ limit: 2, status: "hibernated" })).toEqual([["list/a", "list/b"], ["list/é"]]);
    expect(await pages({ status: "awake" })).toEqual([["list/", "list/a b", "list/😀"]]);
    expect(await pages({ prefix: "list/*" })).toEqual([[]]);
  });

  test.each(["awake", "hibernated"])(
    "DELETE erases a session that is %s, and only a new task revives it",
    async (id) => {
      const session = probe.session(id);
      const old = await session.sendAndWait({ keep: "secret" }, { idempotencyKey: "old" });
      if (id === "hibernated") await session.hibernate();
      await session.delete();
      await session.delete();
      const deleted = { status: 410, code: "task_deleted" };
      await expect(session.send({ keep: "secret" }, { idempotencyKey: "old" })).rejects.toMatchObject(deleted);
      await expect(probe.client.task(old.task_id)).rejects.toMatchObject(deleted);
      await expect(session.get()).rejects.toMatchObject({ status: 404, code: "not_found" });
      expect((await probe.client.agent("probe").sessions({ prefix: id })).items).toEqual([]);

      await session.run(1);
      await session.hibernate();
      await expect(session.send({ keep: "secret" }, { idempotencyKey: "old" })).rejects.toMatchObject(deleted);
      await session.run(2);
      expect((await session.get()).state).toEqual({ turns: 2 });
    },
  );

  test("DELETE is refused while a task is unfinished", async () => {
    const session = probe.session("busy");
    const output = session.run({ hold: "busy" });
    const release = await probe.held("busy");
    await expect(session.delete()).rejects.toMatchObject({ status: 409, code: "session_busy" });
    release();
    expect((await output).turn).toBe(1);
  });

  test("any Unicode text of up to 256 bytes names a session of its own", async () => {
    const chosen = [
      "a b",
      " a b ",
      "a.b",
      "a/b",
      "a%2Fb",
      "/../",
      "*",
      ">",
      "a\r\nb",
      "\0",
      "%",
      "%25",
      "?#;+&",
      "{x}",
    ];
    const alike = ["é", "e\u0301", "É", "\ufeffé", "😀".repeat(64)];
    const random = fc.sample(fc.string({ unit: "binary", minLength: 3, maxLength: 64 }), { seed: 1, numRuns: 10 });
    const ids = [...chosen, ...alike, ...random];
    await Promise.all(
      ids.map(async (id) => {
        const task = await probe.session(id).sendAndWait(1);
        expect(task).toMatchObject({ session_id: id, output: { turn: 1, session: id } });
        expect(await probe.client.task(task.task_id)).toEqual(task);
        expect((await probe.session(id).hibernate()).session_id).toBe(id);
      }),
    );
    const listed = (await pagesOf(probe.client.agent("probe").sessions, { limit: 1 }, "session_id")).flat();
    expect(listed.filter((id) => ids.includes(id)).sort()).toEqual(ids.sort());
  });

  test("the id .. reaches the gateway from a caller that leaves paths as they are", async () => {
    const headers = { authorization: `Bearer ${probe.fleet.apiKey}` };
    const [response] = await once(get(probe.fleet.url, { path: sessionPath(".."), headers }), "response");
    expect((await json(response)).detail).toContain('no session ".."');
  });
});

describe("agents", () => {
  test("a deploy holds for the very next task, and the session keeps its state", async () => {
    const session = probe.client.agent("changing").session("s");
    const versions = [];
    for (const [index, output] of ["one", "two", "one"].entries()) {
      versions.push((await probe.client.deploy(bundleOf("changing", output))).version);
      expect(await session.run(1)).toEqual([output, index + 1]);
    }
    expect(versions.map((version) => versions.indexOf(version))).toEqual([0, 1, 0]);
  });

  test("the list has each agent's current version, in pages", async () => {
    await probe.client.deploy(bundleOf("Listed", "old"));
    const current = await probe.client.deploy(bundleOf("Listed", "new"));
    expect(current).toMatchObject({ name: "Listed", skills: ["s"] });
    const { items, next_cursor } = await probe.client.agents();
    expect([items[0], items.at(-1).name, next_cursor]).toEqual([current, "probe", null]);
    const pages = await pagesOf((options) => probe.client.agents(options), { limit: 1 }, "name");
    expect(pages).toEqual(items.map(({ name }) => [name]));
  });
});

test("tenants see nothing of each other, even under the same names and keys", async () => {
  const acme = new Client({ url: probe.fleet.url, apiKey: ACME_KEY });
  const [ours, theirs] = [probe.session("shared"), acme.agent("probe").session("shared")];
  const task = await ours.sendAndWait({ keep: "ours" }, { idempotencyKey: "k" });
  expect((await acme.agents()).items).toEqual([]);
  await expect(theirs.send(1)).rejects.toMatchObject({ code: "unknown_agent" });
  await expect(acme.status()).rejects.toMatchObject({ status: 403 });

  await acme.deploy(bundleOf("probe", "theirs"));
  expect((await acme.agent("probe").sessions()).items).toEqual([]);
  for (const call of [() => acme.task(task.task_id), () => theirs.get(), () => theirs.hibernate()])
    await expect(call()).rejects.toMatchObject({ code: "not_found" });
  const own = await theirs.sendAndWait("another input", { idempotencyKey: "k" });
  expect(own.output).toEqual(["theirs", 1]);
  for await (const { task_id = own.task_id, type } of theirs.events()) {
    expect(task_id).toBe(own.task_id);
    if (type === "task.completed") break;
  }
  await theirs.delete();
  expect(await ours.run(1)).toEqual({ turn: 2, session: "shared" });
});
