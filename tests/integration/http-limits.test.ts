import { hash } from "node:crypto";
import { STATUS_CODES } from "node:http";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Client } from "../../libs/client/index.ts";
import { historyOf, numberedText, type ProbeFleet, sessionPath, startProbeFleet } from "../support/probe.ts";

const MiB = 1024 * 1024;
const S = sessionPath("refused");
const TASKS = `${S}/tasks`;
const LIST = "/v1/agents/probe/sessions";
const OK = { input: 1 };
let probe: ProbeFleet;

beforeAll(async () => {
  probe = await startProbeFleet({
    DORMOUSE_LIMITS_INBOX_TASKS: "3",
    DORMOUSE_LIMITS_INBOX_BYTES: "1MiB",
    DORMOUSE_LIMITS_BUNDLE_BYTES: "1MiB",
  });
});
afterAll(() => probe?.stop());

const nested = (depth) => `{"input":${"[".repeat(depth)}${"]".repeat(depth)}}`;
/** A failed comparison of megabytes would print them. */
const digest = (value) => hash("sha256", JSON.stringify(value));

function expectProblem(response, status, code, detail) {
  const title = STATUS_CODES[status];
  expect(response.body).toEqual({ type: "about:blank", title, status, code, detail: expect.stringMatching(detail) });
  expect(response.body.detail.length).toBeLessThan(1000);
  expect(response.status).toBe(status);
  expect(response.headers.get("content-type")).toMatch(/^application\/problem\+json/);
}

// biome-ignore format: one case a line
const REFUSALS = {
  "400 invalid_request": [
    ["malformed JSON", /not valid JSON/, "POST", TASKS, '{"input":'],
    ["a body that is not UTF-8", /not valid JSON.*utf-8/, "POST", TASKS, Buffer.from('{"input":"é"}', "latin1")],
    ["no body", /body: .*expected object/, "POST", TASKS],
    ["an array for a body", /body: .*expected object/, "POST", TASKS, [1]],
    ["no input", /body\.input/, "POST", TASKS, {}],
    ["an unknown field", /"inptu"/, "POST", TASKS, { ...OK, inptu: 1 }],
    ["a wait without a unit", /wait.*"30" is not a duration/, "POST", `${TASKS}?wait=30`, OK],
    ["a negative wait", /wait.*not a duration/, "POST", `${TASKS}?wait=-1s`, OK],
    ["too long a wait", /wait is at most 5m/, "POST", `${TASKS}?wait=6m`, OK],
    ["an unknown parameter", /"wiat"/, "POST", `${TASKS}?wiat=1s`, OK],
    ["an empty Idempotency-Key", /Idempotency-Key/, "POST", TASKS, OK, { "idempotency-key": "" }],
    ["too long an Idempotency-Key", /Idempotency-Key.*1024/, "POST", TASKS, OK, { "idempotency-key": "k".repeat(1025) }],
    ["a stray percent sign", /percent-encoded/, "POST", `${LIST}/100%/tasks`, OK],
    ["an id in Latin-1", /percent-encoded UTF-8/, "POST", `${LIST}/%E9/tasks`, OK],
    ["a prefix in Latin-1", /percent-encoded UTF-8/, "GET", `${LIST}?prefix=%E9`],
    ["an empty session id", /session_id is empty/, "POST", `${LIST}//tasks`, OK],
    ["a cursor with other characters", /cursor/, "GET", `${LIST}?cursor=a.b`],
    ["a made-up cursor", /cursor/, "GET", `${LIST}?cursor=null`],
    ["a made-up cursor for agents", /cursor/, "GET", "/v1/agents?cursor=2"],
    ["too large a page", /limit.*1000/, "GET", `${LIST}?limit=1001`],
    ["an unknown status", /status.*hibernated/, "GET", `${LIST}?status=asleep`],
    ["a Last-Event-ID that is no number", /Last-Event-ID/, "GET", `${S}/events`, undefined, { "last-event-id": "x" }],
    ["an event that has not happened", /no event 7/, "GET", `${S}/events?after=7`],
    ["a bundle without code", /body\.code/, "POST", "/v1/agents", {}],
  ],
  "401 unauthorized": [
    ["no key", /no API key/, "POST", TASKS, OK, { authorization: "" }],
    ["a wrong key", /not valid/, "POST", TASKS, OK, { authorization: "Bearer wrong" }],
    ["no key for events", /no API key/, "GET", `${S}/events`, undefined, { authorization: "" }],
  ],
  "404 unknown_agent": [
    ["a task for an unknown agent", /"nobody"/, "POST", `${sessionPath("s", "nobody")}/tasks`, OK],
    ["its events", /"nobody"/, "GET", `${sessionPath("s", "nobody")}/events`],
    ["its sessions", /"nobody"/, "GET", "/v1/agents/nobody/sessions"],
    ["a name that no agent can have", /"a\.>" is not an agent's name/, "GET", sessionPath("s", "a.%3E")],
  ],
  "404 not_found": [
    ["an unknown route", /no route takes a PUT/, "PUT", TASKS, OK],
    ["a malformed task id", /no task/, "GET", "/v1/tasks/a.b%20c"],
    ["an unknown task id", /no task/, "GET", `/v1/tasks/probe.cw.${"A".repeat(22)}0?wait=50s`],
    ["hibernating no session", /no session "refused"/, "POST", `${S}/hibernate`],
  ],
  "413 limit_exceeded": [
    ["nesting of 201", /limits\.nesting \(200\)/, "POST", TASKS, nested(201)],
    ["nesting of 100,000", /limits\.nesting \(200\)/, "POST", TASKS, nested(100_000)],
    ["a session id of 257 bytes", /257.*limits\.sessionIdBytes \(256\)/, "POST", `${sessionPath(`${"é".repeat(128)}.`)}/tasks`, OK],
    ["a path that outgrows the request's head", /path and headers.*16384/, "POST", `${sessionPath("s".repeat(20_000))}/tasks`, OK],
    ["an input of 16 MiB and a byte", /16777217.*limits\.valueBytes \(16777216\)/, "POST", TASKS, { input: "x".repeat(16 * MiB - 1) }],
    ["a bundle over its limit", /limits\.bundleBytes \(1048576\)/, "POST", "/v1/agents", { code: " ".repeat(MiB) }],
  ],
  "422 invalid_agent": [
    ["a bundle that does not load", /SyntaxError/, "POST", "/v1/agents", { code: "(" }],
  ],
};

describe.each(Object.keys(REFUSALS))("%s", (heading) => {
  const [status, code] = heading.split(" ");
  for (const [name, detail, ...request] of REFUSALS[heading])
    test(name, async () => expectProblem(await probe.request(...request), Number(status), code, detail));
});

test("no refused request has made a session", async () => {
  expect((await probe.request("GET", LIST)).body.items).toEqual([]);
});

test("a caller that is still sending a body far over the limit hears why it is refused", async () => {
  const client = new Client({ url: probe.fleet.url, apiKey: probe.fleet.apiKey, retryFor: 0 });
  const input = "x".repeat(20 * MiB);
  for (let tries = 0; tries < 5; tries++) {
    const refusal = { code: "limit_exceeded", message: expect.stringContaining("limits.valueBytes") };
    await expect(client.agent("probe").session("refused").send(input)).rejects.toMatchObject(refusal);
  }
});

test.each([
  ["inboxTasks", [1, 2]],
  ["inboxBytes", ["x".repeat(MiB)]],
])("past limits.%s a task is refused until there is room", async (limit, inputs) => {
  const session = probe.session(limit);
  for (const input of [{ hold: limit }, ...inputs]) await session.send(input);
  const send = (query) => probe.post(limit, "late", query, { "idempotency-key": "late" });
  const refused = await send();
  expectProblem(refused, 429, "inbox_full", `limits.${limit}`);
  expect(refused.headers.get("retry-after")).toBe("1");
  (await probe.held(limit))();
  await session.hibernate();
  expect((await send("?wait=50s")).body.output.turn).toBe(inputs.length + 2);
});

test("nesting of 200, a byte order mark and any content type are taken", async () => {
  const path = `${sessionPath("taken")}/tasks?wait=50s`;
  const { body } = await probe.request("POST", path, `\ufeff${nested(200)}`, { "content-type": "text/plain" });
  expect(body.status).toBe("completed");
});

test("an input of 16 MiB comes back whole as an output", async () => {
  const echo = numberedText(16 * MiB - '{"echo":""}'.length);
  expect(digest(await probe.session("largest").run({ echo }))).toBe(digest(echo));
});

test("megabytes travel as an event, an output and state, also after a wake", async () => {
  const [data, echo, keep] = [2, 3, 4].map((size) => numberedText(size * MiB));
  const session = probe.session("large");
  const { task_id } = await session.sendAndWait({ emit: [data], echo, keep, hibernate: true });
  const events = Object.fromEntries((await historyOf(session)).map((event) => [event.type, event.data]));
  await session.run(1);
  const outputs = [events["task.completed"].output, (await probe.client.task(task_id)).output];
  const seen = [events.note, ...outputs, (await session.get()).state.kept];
  expect(seen.map(digest)).toEqual([data, echo, echo, keep].map(digest));
});

test("state grows to just under 64 MiB, and the turn that would pass that fails", async () => {
  const session = probe.session("most state");
  const grow = 64 * MiB - 1024;
  await session.run({ grow, hibernate: true });
  await session.hibernate();
  const { error } = await session.sendAndWait({ grow: 2048 });
  expect(error).toMatchObject({ code: "limit_exceeded", message: expect.stringContaining("limits.stateBytes") });
  expect((await session.get()).state[1].length).toBe(grow);
});
