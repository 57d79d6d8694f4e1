import fc from "fast-check";
import { expect, test } from "vitest";
import { chat } from "./chat.ts";
import { calling, delta, faultsOf, named, say, sse, TestHost } from "./test-host.ts";

const call = fc.tuple(
  fc.constantFrom("quick", "slow", "guarded", "broken", "no such"),
  fc.constantFrom("{}", '{"a":1}', '{"a', ""),
  fc.constantFrom(undefined, "x", "y", "call00003"),
);
const scenario = fc.record({
  replies: fc.array(fc.array(call, { minLength: 1, maxLength: 3 }), { maxLength: 3 }),
  budget: fc.constantFrom(60, 10_000),
  maxSteps: fc.integer({ min: 1, max: 4 }),
});
const tick = () => new Promise(setImmediate);

/** Runs a scenario. `atPiece` may replace any piece of any response, and `atTool` runs inside each tool. */
function play({ replies, budget, maxSteps }, { atPiece = (piece) => piece, atTool = () => {} } = {}) {
  const host = new TestHost();
  const scripts = replies.map((calls, step) => [delta({ content: `<${step}>` }), ...calling(...calls)]);
  host.provider = ({ model }) =>
    (model === "small" ? say("s") : (scripts.shift() ?? say("<a>", "<b>"))).map((piece) => atPiece(piece));
  host.waitFor = async (name) => ({ data: { approved: /[02468]$/.test(name) }, sender: "key" });
  const quick = (_args, { id }) => atTool() ?? `result of ${id}`;
  const slow = (args, context) => tick().then(() => quick(args, context));
  const tools = {
    quick: { run: quick },
    slow: { run: slow },
    guarded: { approval: true, run: slow },
    broken: { run: () => Promise.reject(new Error("broken")) },
  };
  const messages = [{ role: "user", content: "hello ".repeat(20) }];
  const done = chat(host, { messages, tools, maxSteps, compaction: { budget, model: "small" } }).catch((e) => e);
  return { host, messages, done };
}

function expectValidAndComplete({ host, messages }) {
  expect(faultsOf(messages)).toEqual([]);
  if (host.dataOf("chat.compacted").length > 0) return;
  const contents = (wanted) => messages.filter(({ role }) => role === wanted).map(({ content }) => content);
  const seen = host.dataOf("chat.token").map(({ text }) => text);
  expect(contents("assistant").join("")).toBe(seen.join(""));
  expect(contents("tool")).toEqual(expect.arrayContaining(host.dataOf("chat.tool_result").map(({ result }) => result)));
}

test("an abort at any point leaves a valid history at once, and nothing happens after it", async () => {
  let cutShort = 0;
  const property = fc.asyncProperty(scenario, fc.nat(10), fc.nat(20), async (plan, events, microtasks) => {
    const run = play(plan);
    const reached = new Promise((resolve) => {
      run.host.emit = (...event) => run.host.events.push(event) === events && resolve();
    });
    if (events > 0) await Promise.race([reached, run.done]);
    for (let count = 0; count < microtasks; count++) await null;
    run.host.controller.abort("cancelled");
    expectValidAndComplete(run);
    const observe = () => structuredClone([run.messages, run.host.events, run.host.requests]);
    const atAbort = observe();
    if ((await run.done) === "cancelled") cutShort++;
    for (let count = 0; count < 4; count++) await tick();
    expect(observe()).toEqual(atAbort);
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
  expect(cutShort).toBeGreaterThan(150);
});

test("a failure at any point leaves a valid history", async () => {
  const faults = [new TypeError("terminated"), sse({ error: "busy" }), undefined, "data: {\n\n", "limit"];
  let failed = 0;
  const property = fc.asyncProperty(scenario, fc.constantFrom(...faults), fc.nat(15), async (plan, fault, point) => {
    let left = point;
    const run = play(
      plan,
      fault === "limit"
        ? { atTool: () => (left-- % 3 === 0 ? Promise.reject(named("LimitError")) : undefined) }
        : { atPiece: (piece) => (left-- === 0 ? fault : piece) },
    );
    const outcome = await run.done;
    if (outcome instanceof Error) failed++;
    expect(outcome.status).toBeUndefined();
    expectValidAndComplete(run);
  });
  await fc.assert(property, { seed: 2, numRuns: 300 });
  expect(failed).toBeGreaterThan(75);
});

test("the same effects give the same requests, events and history", async () => {
  const observe = async ({ host, messages, done }) => [await done, host.requests, host.events, messages];
  const property = fc.asyncProperty(scenario, async (plan) => {
    expect(await observe(play(plan))).toEqual(await observe(play(plan)));
  });
  await fc.assert(property, { seed: 3, numRuns: 50 });
});
