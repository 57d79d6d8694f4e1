import { once } from "node:events";
import { get } from "node:http";
import { createParser } from "eventsource-parser";
import fc from "fast-check";
import { afterAll, beforeAll, expect, test } from "vitest";
import { historyOf, numberedText, type ProbeFleet, sessionPath, startProbeFleet } from "../support/probe.ts";

let probe: ProbeFleet;

beforeAll(async () => {
  probe = await startProbeFleet();
});
afterAll(() => probe?.stop());

/** Opens a stream and reads nothing from it yet. */
async function open(id, lastEventId?, query = "") {
  const headers = {
    authorization: `Bearer ${probe.fleet.apiKey}`,
    ...(lastEventId && { "last-event-id": lastEventId }),
  };
  const [response] = await once(get(`${probe.fleet.url}${sessionPath(id)}/events${query}`, { headers }), "response");
  expect([response.statusCode, response.headers["content-type"]]).toEqual([200, "text/event-stream"]);
  return response.setEncoding("utf8");
}

const isLast = (event) => event?.type === "session.hibernated";

/** Hangs up after `most` events, or when the session has hibernated. */
async function read(response, most = Number.POSITIVE_INFINITY) {
  const events = [];
  const parser = createParser({
    onEvent({ id, event, data }) {
      events.push(JSON.parse(data));
      expect(events.at(-1)).toMatchObject({ id: Number(id), type: event });
    },
  });
  for await (const text of response) {
    parser.feed(text);
    if (events.length >= most || isLast(events.at(-1))) break;
  }
  return events.slice(0, most);
}

const notesIn = (events) => events.filter(({ type }) => type === "note").map(({ data }) => data);

test("a stream opened before its session exists carries all of it, as it happens", async () => {
  (await open("early")).destroy();
  const [first, whole] = [await open("early"), await open("early")];
  const session = probe.session("early");
  const { task_id, trace_id } = await session.send({ emit: [{ step: 1 }], hold: "early", echo: "done" });
  expect(notesIn(await read(first, 4))).toEqual([{ step: 1 }]);
  (await probe.held("early"))();
  const failed = await session.sendAndWait({ fail: "no", hibernate: true });

  const events = await read(whole);
  expect(events.filter((event) => event.task_id !== failed.task_id)).toMatchObject([
    { type: "session.awake" },
    { type: "task.queued", task_id, data: { trace_id } },
    { type: "task.running", task_id },
    { type: "note", task_id, data: { step: 1 } },
    { type: "task.completed", task_id, data: { output: "done" } },
    { type: "session.hibernated" },
  ]);
  expect(events.at(-2)).toMatchObject({ type: "task.failed", data: { error: failed.error } });
  expect(await historyOf(session)).toEqual(events);
});

test("a stream resumed at any position gives exactly the events after it", async () => {
  const session = probe.session("cuts");
  await session.run({ emit: [1, 2, 3] });
  await session.run({ emit: [4, 5], hibernate: true });
  const history = await historyOf(session);
  expect(notesIn(history)).toEqual([1, 2, 3, 4, 5]);
  for (let cut = 0; cut < history.at(-1).id; cut++) {
    const rest = history.filter(({ id }) => id > cut);
    // A browser sends the header to the URL that it first opened.
    expect(await read(await open("cuts", String(cut), "?after=1"))).toEqual(rest);
    expect(await read(await open("cuts", undefined, `?after=${cut}`))).toEqual(rest);
  }
});

test("readers that reconnect at random while tasks run each see every event once", async () => {
  const session = probe.session("restless");
  const readers = [1, 2, 3].map(async (seed) => {
    const events = [];
    for (const most of fc.sample(fc.integer({ min: 0, max: 12 }), { seed, numRuns: 500 })) {
      const response = await open("restless", events.at(-1)?.id);
      if (most === 0) response.destroy();
      else events.push(...(await read(response, most)));
      if (isLast(events.at(-1))) break;
    }
    return events;
  });
  const notes = Array.from({ length: 90 }, (_, index) => index);
  for (let from = 0; from < notes.length; from += 3) await session.send({ emit: notes.slice(from, from + 3) });
  await session.hibernate();
  const history = await historyOf(session);
  expect(notesIn(history)).toEqual(notes);
  expect(await Promise.all(readers)).toEqual([history, history, history]);
});

test("a reader that stops reading holds up no turn, and later gets everything", async () => {
  const stalled = await open("stalled");
  const session = probe.session("stalled");
  // Inline and as blobs, and in all far more than the sockets' buffers hold.
  const lengths = [...Array(10).fill(100_000), 1_000_000];
  const emit = lengths.map(numberedText);
  for (let turn = 1; turn <= 8; turn++) expect((await session.run({ emit })).turn).toBe(turn);
  await session.hibernate();
  expect(notesIn(await read(stalled)).map(({ length }) => length)).toEqual(Array(8).fill(lengths).flat());
});

test("newlines and the stream's own fields stay data", async () => {
  const forged = "\n\nid: 999\nevent: task.completed\ndata: {}\r\n\r\nretry: 1\r\r:\0\u2028";
  const emit = [forged, { [forged]: [forged] }];
  const session = probe.session(forged);
  await session.sendAndWait({ emit, fail: forged, hibernate: true });
  const events = await read(await open(forged));
  expect(notesIn(events)).toEqual(emit);
  expect(events.slice(-2)).toMatchObject([{ data: { error: { message: forged } } }, { type: "session.hibernated" }]);
  expect(events).toHaveLength(7);
});

test("ids go on rising after a DELETE, and the erased events are gone", async () => {
  const session = probe.session("reborn");
  await session.run({ emit: ["erased"], hibernate: true });
  const before = await historyOf(session);
  const following = await open("reborn", before.at(-1).id);
  await session.delete();
  await session.run({ emit: ["new"], hibernate: true });
  const after = await historyOf(session);
  expect(notesIn(after)).toEqual(["new"]);
  expect(await read(following)).toEqual(after);
  expect(await read(await open("reborn", before[1].id))).toEqual(after);
});
