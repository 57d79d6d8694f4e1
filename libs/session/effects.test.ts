import { expect, test } from "vitest";
import { bytes, recovered, running } from "../../tests/support/scripted-session.ts";
import { OUTCOME_UNKNOWN } from "../protocol/records.ts";

const request = (effect, path, method = "POST", headers = []) => ({
  type: "fetch",
  effect,
  scope: "",
  hash: path,
  request: { method, url: `https://api.test${path}`, headers },
});
const part = (effect, text, done) => ({ type: "response", effect, part: { data: bytes(text), done } });
const resolved = { type: "resolved", scope: "", route: "POST https://api.test/refund" };

function sent(session) {
  session.commit();
  return session.take("fetch").map(({ effect }) => effect);
}

function lostAfter(session) {
  session.commit();
  return recovered(session);
}

test.each([
  ["a GET", request(1, "/orders", "GET"), false],
  ["a request with its own key", request(1, "/refund", "POST", [["IDEMPOTENCY-KEY", "k"]]), false],
  ["a request to an idempotent route", request(1, "/model"), true],
])("%s is sent again after the loss of its node", (_, message, keyed) => {
  const next = lostAfter(running().say(message)).say(message);
  expect(next.take("fetch")).toEqual([]);
  next.commit();
  expect(next.take("fetch")).toMatchObject([{ effect: 1, keyed }]);
  expect(next.recorded("requested")).toHaveLength(1);
});

test("a cut unsafe request has an unknown outcome, which closes its route until it is resolved", () => {
  const next = lostAfter(running().say(request(1, "/refund", "POST", [["Idempotency-Key", ""]])));
  expect(next.take("run")[0].history.at(-1).error.code).toBe(OUTCOME_UNKNOWN);
  expect(sent(next.say(request(1, "/refund")).say(request(2, "/refund?again")).say(request(3, "/other")))).toEqual([3]);
  expect(next.take("deliver")).toMatchObject([{ effect: 2, part: { error: { code: OUTCOME_UNKNOWN } } }]);
  expect(sent(next.say(resolved).say(request(4, "/refund")))).toEqual([4]);
});

test("a request outlives its sandbox, and the next one finds its response", () => {
  const session = running().say(request(1, "/refund"));
  expect(sent(session)).toEqual([1]);
  session.handle({ type: "sandbox-died", death: { cause: "crash" } }).handle(part(1, "so far"));
  expect(session.sandboxReady().take("run")[0].history).toMatchObject([{ effect: 1 }, { data: bytes("so far") }]);
  expect(sent(session.say(request(1, "/refund")))).toEqual([]);
  expect(session.handle(part(1, "the rest", true)).take("deliver")).toMatchObject([{ part: { done: true } }]);
});

test("a request that is aborted at the gate never leaves", () => {
  expect(sent(running().say(request(1, "/refund")).say({ type: "abort", effect: 1 }))).toEqual([]);
});

test("a cut response restarts, retracting what followed its first part", () => {
  const session = running()
    .say(request(1, "/model"))
    .say(request(2, "/orders", "GET"));
  session
    .handle(part(1, "Hel"))
    .say({ type: "seen", effect: 1 })
    .handle(part(2, "whole", true));
  const next = lostAfter(session.say({ type: "emitted", scope: "", name: "token", data: bytes("Hel") }));
  const history = next.take("run")[0].history.map(({ type, effect }) => `${type} ${effect}`);
  expect(history).toEqual(["requested 1", "requested 2", "responded 2"]);
  expect(sent(next.say(request(1, "/model")))).toEqual([1]);
  const [{ from }] = next.recorded("restarted");
  expect(next.journal[from - 1]).toMatchObject({ type: "responded", effect: 1 });
});

test("a cut response that an effect followed ends as a dropped connection", () => {
  const session = running().say(request(1, "/model")).handle(part(1, "Hel"));
  const next = lostAfter(session.say({ type: "stepped", step: "save#1", data: bytes("") }));
  expect(next.take("run")[0].history.at(-1)).toMatchObject({ effect: 1, done: true, error: { code: "ECONNRESET" } });
  expect(sent(next.say(request(1, "/model")))).toEqual([]);
});

test("a resolution that a restart voids leaves its route closed", () => {
  const second = lostAfter(running().say(request(1, "/refund")));
  const third = lostAfter(second.say(request(2, "/model")).handle(part(2, "go ahead")).say(resolved));
  expect(third.take("run")[0].history).not.toContainEqual(resolved);
  expect(sent(third.say(request(3, "/refund")))).toEqual([]);
});
