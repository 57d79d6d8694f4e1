import { hash } from "node:crypto";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { decode, decodeMulti, ExtData, encode } from "@msgpack/msgpack";
import { type JetStreamManager, jetstream, jetstreamManager } from "@nats-io/jetstream";
import { connect, type NatsConnection } from "@nats-io/transport-node";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { partitionOf } from "../../libs/protocol/address.ts";
import { until } from "../support/fleet.ts";
import { numberedText, type ProbeFleet, startProbeFleet } from "../support/probe.ts";

// Spelled out, as in a program that knows only the manual.
const RESULTS = "DORMOUSE_RESULTS";
const PARTITIONS = 16;
const CHUNK = 256 * 1024;
const MiB = 1024 * 1024;
const TIMEOUT = { timeout: 30_000 };
let probe: ProbeFleet;
let nats: NatsConnection;
let manager: JetStreamManager;
/** All that the fleet has published for programs. */
const heard = [];

const read = (data) => (data[0] === 0x7b ? { json: true, ...JSON.parse(Buffer.from(data)) } : decode(data));
const addressOf = (id) => `default.probe.${Buffer.from(id).toString("base64url")}`;
const submitSubject = (id) => `dormouse.submit.${addressOf(id)}`;
const taskSubject = (address, shift = 0) =>
  `dormouse.tasks.${(partitionOf(address, PARTITIONS) + shift) % PARTITIONS}.${address}`;
const publish = (subject, data) => jetstream(nats).publish(subject, data, TIMEOUT);
const submit = (id, task, as = JSON.stringify) => publish(submitSubject(id), as(task));
const digest = (data) => hash("sha256", data);

/** Takes the oldest message on a subject that no test has taken yet. */
async function next(subject) {
  const index = () => heard.findIndex((message) => message.subject.startsWith(subject));
  await until(() => index() >= 0, `a message on ${subject}`);
  return read(heard.splice(index(), 1)[0].data);
}
const resultOf = (id) => next(`dormouse.results.${addressOf(id)}`);

async function putBlob(id, name, bytes, connection = nats) {
  for (let index = 0; index * CHUNK < bytes.length; index++) {
    const chunk = bytes.subarray(index * CHUNK, (index + 1) * CHUNK);
    const reply = await connection.request(`dormouse.blobs.put.${addressOf(id)}.${name}.${index}`, chunk, TIMEOUT);
    expect(reply.headers?.get("Dormouse-Error")).toBeUndefined();
  }
  return { id: name, size: bytes.length };
}

async function getBlob(id, blob) {
  const chunks = [];
  for (let index = 0; index * CHUNK < blob.size; index++)
    chunks.push((await nats.request(`dormouse.blobs.get.${addressOf(id)}.${blob.id}.${index}`, "", TIMEOUT)).data);
  return Buffer.concat(chunks);
}

function connectAs(options = {}) {
  const { host, username, password } = new URL(probe.fleet.nats.url);
  return connect({ servers: host, user: username, pass: password, ...options });
}

beforeAll(async () => {
  probe = await startProbeFleet();
  nats = await connectAs();
  manager = await jetstreamManager(nats, TIMEOUT);
  for (const kind of ["receipts", "results", "events", "rejected", "lifecycle"])
    nats.subscribe(`dormouse.${kind}.>`, { callback: (_, message) => heard.push(message) });
});
afterAll(async () => {
  await nats?.close();
  await probe?.stop();
});

test("a JSON task gets its receipt, events and result in JSON, and HTTP knows it too", async () => {
  const trace_id = "4bf92f3577b34da6a3ce929d0e0e4736";
  const input = { emit: ["é"], echo: { a: 1 }, hibernate: true };
  await submit("json", { v: 1, input, receipt: "r1", traceparent: `00-${trace_id}-00f067aa0ba902b7-01` });
  const { task_id, ...receipt } = await next("dormouse.receipts.default.r1");
  const common = { json: true, v: 1, agent: "probe", session_id: "json" };
  expect(receipt).toEqual({ ...common, trace_id, status: expect.stringMatching(/queued|running|completed/) });
  const event = await next(`dormouse.events.${addressOf("json")}`);
  expect(event).toMatchObject({ ...common, task_id, type: "note", data: "é" });
  const task = await probe.client.task(task_id, { wait: "50s" });
  expect(task).toMatchObject({ trace_id, output: { a: 1 } });
  expect(await resultOf("json")).toEqual({ ...common, ...task, position: expect.any(Number) });
  for (const type of ["session.awake", "session.hibernated"])
    expect(await next(`dormouse.lifecycle.${addressOf("json")}`)).toMatchObject({ type, session_id: "json" });
});

test("a MessagePack task keeps its bytes and dates", async () => {
  const echo = { bytes: Buffer.of(0, 255), when: new Date(1000) };
  await submit("packed", { input: { echo, emit: [echo] }, receipt: "r2" }, encode);
  expect(await next("dormouse.receipts.default.r2")).not.toHaveProperty("json");
  const values = [(await next(`dormouse.events.${addressOf("packed")}`)).data, (await resultOf("packed")).output];
  for (const { bytes, when } of values) expect([[...bytes], when]).toEqual([[0, 255], echo.when]);
});

test("the server's mapping and the computed partition agree, and order holds across both", async () => {
  const ids = ["a b.c/*>\n", "😀".repeat(64), ...Array.from({ length: 20 }, (_, index) => `mapped ${index}.`)];
  await Promise.all(
    ids.map(async (id) => {
      const subjects = [submitSubject(id), taskSubject(addressOf(id)), submitSubject(id)];
      for (const [echo, subject] of subjects.entries()) await publish(subject, JSON.stringify({ input: { echo } }));
      for (const output of subjects.keys()) expect(await resultOf(id)).toMatchObject({ session_id: id, output });
    }),
  );
});

test("an idempotency key names one task, over NATS and HTTP alike", async () => {
  const { task_id } = await probe.session("keyed").sendAndWait({ a: 1 }, { idempotencyKey: "k" });
  const task = { idempotency_key: "k", receipt: "r3" };
  await submit("keyed", { ...task, input: { a: 1 } }, encode);
  expect(await next("dormouse.receipts.default.r3")).toMatchObject({ task_id, status: "completed" });
  await submit("keyed", { ...task, input: { a: 2 } });
  const rejected = { task_id, status: "rejected", error: { code: "idempotency_conflict" } };
  expect(await next("dormouse.receipts.default.r3")).toMatchObject(rejected);
  expect(await next("dormouse.rejected.")).toMatchObject(rejected);
  expect((await probe.session("keyed").get()).state.turns).toBe(1);
});

test.each([
  ["results", "output"],
  ["events", "data"],
])("a durable consumer of %s resumes where it stopped, with what it has missed", async (name, field) => {
  const filter_subject = `dormouse.${name}.${addressOf(name)}`;
  await manager.consumers.add(RESULTS, { durable_name: name, filter_subject, ack_policy: "explicit" });
  const visit = async (count) => {
    const connection = await connectAs();
    const consumer = await jetstream(connection, TIMEOUT).consumers.get(RESULTS, name);
    const values = [];
    while (values.length < count) {
      const message = await consumer.next();
      values.push(message.json()[field]);
      await message.ackAck(TIMEOUT);
    }
    await connection.close();
    return values;
  };
  const run = (turn) => submit(name, { input: { emit: [turn], echo: turn } });
  for (const turn of [1, 2, 3]) await run(turn);
  expect(await visit(2)).toEqual([1, 2]);
  await run(4);
  expect(await visit(2)).toEqual([3, 4]);
});

describe("large values", () => {
  test("a message of the server's largest size runs, and its output comes as a blob", async () => {
    const echo = numberedText(MiB - '{"input":{"echo":""}}'.length);
    await submit("1 MiB", { input: { echo } });
    const { output_blob } = await resultOf("1 MiB");
    expect(digest(JSON.parse(await getBlob("1 MiB", output_blob)))).toBe(digest(echo));
  });

  test("megabytes go in, and come out of an event and a result, as blobs", async () => {
    const [data, echo] = [2, 3].map((size) => numberedText(size * MiB));
    const input_blob = await putBlob("blobs", "in", Buffer.from(JSON.stringify({ emit: [data], echo })));
    await submit("blobs", { input_blob }, encode);
    const blobs = [
      (await next(`dormouse.events.${addressOf("blobs")}`)).data_blob,
      (await resultOf("blobs")).output_blob,
    ];
    const texts = await Promise.all(blobs.map(async (blob) => JSON.parse(await getBlob("blobs", blob))));
    expect(texts.map(digest)).toEqual([data, echo].map(digest));
  });

  test("a blob with bytes in it is tagged JSON followed by those bytes", async () => {
    const bytes = Buffer.from(numberedText(2 * MiB));
    const bins = [Buffer.from(JSON.stringify({ echo: ["\x7fUint8Array"] })), bytes];
    const input_blob = await putBlob("bytes", "in", Buffer.concat(bins.map((bin) => encode(bin))));
    await submit("bytes", { input_blob }, encode);
    const [text, content] = decodeMulti(await getBlob("bytes", (await resultOf("bytes")).output_blob));
    expect([JSON.parse(text), digest(content)]).toEqual([["\x7fUint8Array"], digest(bytes)]);
  });

  test.each([
    ["was never put", undefined, "missing_data"],
    ["is not a value", "{not JSON", "invalid_input"],
    ["is nested too deeply", "[".repeat(201) + "]".repeat(201), "limit_exceeded"],
  ])("an input blob that %s fails its task, and the next one runs", async (id, text, code) => {
    const input_blob = text ? await putBlob(id, "bad", Buffer.from(text)) : { id: "bad", size: 10 };
    await submit(id, { input_blob });
    await submit(id, { input: { echo: "next" } });
    expect(await resultOf(id)).toMatchObject({ status: "failed", error: { code } });
    expect((await resultOf(id)).output).toBe("next");
  });

  test.each([
    ["put", "b.0", CHUNK + 1, "limit_exceeded", /at most 262144 bytes/],
    ["put", "b.64", 1, "limit_exceeded", /limits\.valueBytes/],
    ["put", "b.first", 1, "invalid_request", /chunk's number/],
    ["get", "b.0", 0, "not_found", /no such chunk/],
  ])("a %s of %s with %i bytes is refused as %s", async (verb, chunk, size, code, message) => {
    const reply = await nats.request(`dormouse.blobs.${verb}.${addressOf("s")}.${chunk}`, Buffer.alloc(size), TIMEOUT);
    expect([reply.headers.get("Dormouse-Error"), reply.string()]).toEqual([code, expect.stringMatching(message)]);
  });
});

describe("a poisonous message is rejected with its cause, and the task behind it runs", () => {
  const HERE = addressOf("poisoned");
  const OK = '{"input":1}';
  const hex = (text) => Buffer.from(text, "hex");
  const deep = "[".repeat(201) + "]".repeat(201);
  const neighbours = Array.from({ length: 200 }, (_, index) => `neighbour ${index}.`);

  // biome-ignore format: one case a line
  test.each([
    ["nothing", "", "invalid_request", /not valid JSON/],
    ["garbage", hex("ff00fe"), "invalid_request", /not valid JSON/],
    ["a megabyte of garbage", Buffer.alloc(MiB, 1), "invalid_request", /not valid JSON/],
    ["truncated MessagePack", encode({ input: "text" }).slice(0, -1), "invalid_request", /MessagePack: it ends before/],
    ["lengths that claim gigabytes", hex("dd01ffffff".repeat(200)), "invalid_request", /MessagePack: it ends before/],
    ["an unknown extension type", encode({ input: new ExtData(1, hex("00")) }), "invalid_request", /input/],
    ["null", "null", "invalid_request", /expected object/],
    ["a MessagePack array", encode([1, 2]), "invalid_request", /task/],
    ["no input", "{}", "invalid_request", /one of input and input_blob/],
    ["an unknown field", '{"inptu":1}', "invalid_request", /"inptu"/],
    ["a later format", '{"v":2,"input":1}', "invalid_request", /task\.v/],
    ["a receipt that is not one token", '{"input":1,"receipt":"a b.>"}', "invalid_request", /task\.receipt/],
    ["too deep an input", `{"input":${deep}}`, "limit_exceeded", /limits\.nesting \(200\)/],
    ["too deep an input under a huge key", `{"input":{"${"k".repeat(MiB - 500)}":${deep}}}`, "limit_exceeded", /limits\.nesting/],
    ["a megabyte of MessagePack nesting", hex(`81a5696e707574${"91".repeat(MiB - 8)}01`), "limit_exceeded", /limits\.nesting/],
    ["too large a blob", `{"input_blob":{"id":"b","size":${16 * MiB + 1}}}`, "limit_exceeded", /limits\.valueBytes/],
    ["the wrong partition", OK, "invalid_request", /is in partition \d+, not \d+/, taskSubject(HERE, 1)],
    ["a padded token", OK, "invalid_request", /base64url without padding/, taskSubject("default.probe.YQ==")],
    ["a token that is not encoded", OK, "invalid_request", /base64url/, taskSubject("default.probe.alice")],
    ["too long a session id", OK, "limit_exceeded", /limits\.sessionIdBytes/, taskSubject(addressOf("s".repeat(257)))],
    ["an unknown agent", OK, "unknown_agent", /"nobody"/, taskSubject("default.nobody.YQ")],
    ["a tenant without this agent", OK, "unknown_agent", /"probe"/, taskSubject("acme.probe.YQ")],
  ])("%s", async (name, data, code, cause, subject = taskSubject(HERE)) => {
    const neighbour = neighbours.find((id) => taskSubject(addressOf(id)).split(".")[2] === subject.split(".")[2]);
    await publish(subject, data);
    await submit(neighbour, { input: { echo: name } });
    const { message, json, ...letter } = await next(`dormouse.rejected.${subject.split(".")[3]}.`);
    expect(letter).toMatchObject({ status: "rejected", subject, error: { code, message: expect.stringMatching(cause) } });
    expect(digest(json ? Buffer.from(message, "base64") : message)).toBe(digest(data.slice(0, 64 * 1024)));
    expect((await resultOf(neighbour)).output).toBe(name);
  });

  test("and none stays in the queue", async () => {
    const queued = async () => (await manager.streams.info("DORMOUSE_TASKS")).state.messages;
    await expect.poll(queued, TIMEOUT).toBe(0);
  });
});

test("the manual's permissions let a tenant work, and keep it to its own subjects", async () => {
  const manual = await readFile("docs/nats.md", "utf8");
  const permissions = /^permissions \{$.*?^\}$/ms.exec(manual)[0].replaceAll("acme", "default");
  const file = join(probe.folder, "data/nats/nats.conf");
  const users = (fleet) => `authorization { users: [{ ${fleet} }, { user: tenant, password: own, ${permissions} }] }`;
  const settings = await readFile(file, "utf8");
  await writeFile(
    file,
    settings.replace(/^authorization \{(.*)\}$/m, (_, fleet) => users(fleet)),
  );
  const consumer = { durable_name: "default", filter_subject: "dormouse.results.default.*.*", deliver_policy: "new" };
  await manager.consumers.add(RESULTS, { ...consumer, ack_policy: "explicit" });
  await probe.fleet.nats.restart();
  // Answered once the state-store, which takes the blob, is connected again.
  await probe.client.agents();
  const tenant = await connectAs({ user: "tenant", pass: "own", inboxPrefix: "_INBOX_default" });
  onTestFinished(() => tenant.close());

  const streams = jetstream(tenant, TIMEOUT);
  const receipts = tenant.subscribe("dormouse.receipts.default.mine", { max: 1 });
  const input_blob = await putBlob("confined", "in", Buffer.from('{"echo":"allowed"}'), tenant);
  await streams.publish(submitSubject("confined"), JSON.stringify({ input_blob, receipt: "mine" }));
  for await (const receipt of receipts) expect(receipt.json().session_id).toBe("confined");
  const result = await (await streams.consumers.get(RESULTS, "default")).next();
  expect([result.json().output, await result.ackAck(TIMEOUT)]).toEqual(["allowed", true]);

  // The server checks the subject that its mapping gives.
  const statuses = tenant.status()[Symbol.asyncIterator]();
  tenant.publish("dormouse.submit.acme.probe.YQ");
  expect((await statuses.next()).value.error.message).toMatch(/permissions violation.*dormouse\.tasks\.\d+\.acme/i);
  const blob = tenant.request("dormouse.blobs.get.acme.probe.YQ.b.0", "", TIMEOUT);
  await expect(blob).rejects.toThrow(/permissions violation/i);
  expect(String(await tenant.subscribe("dormouse.results.acme.>").closed)).toMatch(/permissions violation/i);
});
