import { expect, test } from "vitest";
import { bytes, keyOf, recovered, running, ScriptedSession, task } from "../../tests/support/scripted-session.ts";

const ask = (effect, what) => ({ type: "ask", effect, scope: "", hash: "hash", ask: what });
const GO = { kind: "signal", name: "go" };
const signal = (name) => task(name, { purpose: { kind: "signal", name: "go", sender: "test" } });
const cancel = (name) => task(name, { purpose: { kind: "cancel" } });
const LINGERED = { type: "lingered", now: 0 };
const answersOf = (session) =>
  session.recorded("responded").map(({ effect, data, error }) => `${effect} ${error?.code ?? Buffer.from(data)}`);

/** A session whose turn has asked for these things and has nothing else to do. */
function waiting(...asks) {
  const session = running();
  for (const [index, what] of asks.entries()) session.say(ask(index + 1, what));
  return session.say({ type: "waiting", parts: 0 });
}

function suspended(...asks) {
  const session = waiting(...asks).handle(LINGERED);
  session.commit();
  return session;
}

test("a waiting turn leaves its sandbox and its lock, with an alarm in the same commit", () => {
  const session = waiting({ ...GO, until: 60_000 }).handle(LINGERED);
  expect(session.take("leave-sandbox")).toHaveLength(1);
  expect(session.commit()).toMatchObject([{ release: true, asleep: true, wakeAt: 60_000 }]);
});

test("a signal that crosses the sandbox's word that it is waiting keeps the turn awake", () => {
  const session = running()
    .say(ask(1, GO))
    .say(ask(2, { kind: "receive" }));
  session.dispatch([signal("a")]);
  session.say({ type: "waiting", parts: 0 }).handle(LINGERED).commit();
  expect(session.recorded("paused")).toEqual([]);
});

test("a signal goes to the newest wait, since an older one may have lost a race", () => {
  const session = waiting(GO, GO);
  session.dispatch([signal("a"), signal("b")]);
  session.commit();
  expect(answersOf(session)).toEqual(["2 a", "1 b"]);
});

test("a signal is not lost wherever a crash cuts the journal", () => {
  const before = suspended(GO).journal;
  const whole = new ScriptedSession({ journal: before });
  whole.dispatch([signal("a")]);
  whole.commit();
  const kept = whole.journal.findIndex(({ type }) => type === "signalled") + 1;
  for (let length = kept; length <= whole.journal.length; length++) {
    const next = recovered({ journal: whole.journal.slice(0, length) });
    next.commit();
    expect(answersOf(next)).toEqual(["1 a"]);
    expect(next.take("run")).toHaveLength(1);
  }
});

test.each([
  ["had seen is used up", [{ type: "seen", effect: 1 }], ["1 a"]],
  ["had not seen is kept for the next", [], ["1 a", "1 a"]],
])("a signal that a turn %s", (_, said, answers) => {
  const session = waiting(GO);
  session.dispatch([signal("a"), task("second")]);
  for (const message of [...said, { type: "end" }]) session.say(message);
  session.sandboxReady().say(ask(1, GO)).commit();
  expect(answersOf(session)).toEqual(answers);
});

test("a signal that comes after the deadline does not win, even with no node to ring the alarm", () => {
  const session = new ScriptedSession({ journal: suspended({ ...GO, until: 60_000 }).journal, nodeless: true });
  const dispatch = { lease: 1, id: 1, tasks: [signal("late")] };
  session.handle({ type: "dispatch", dispatch, caller() {}, now: 60_001 });
  expect(session.commit().at(-1)).toMatchObject({ asleep: false, unfinished: 1 });
  expect(answersOf(session)).toEqual(["1 timed_out"]);
});

test("a turn does not count as asleep while a large input is being loaded for it", () => {
  const session = new ScriptedSession({ journal: suspended({ kind: "receive" }).journal });
  session.dispatch([task("large", { input: { id: "blob", size: 1e6 } })]);
  session.sandboxReady().say({ type: "waiting", parts: 0 }).handle(LINGERED);
  expect(session.commit()).toMatchObject([{ asleep: false, release: false }]);
  session.handle({ type: "input-loaded", key: keyOf("large"), bytes: bytes("loaded") }).commit();
  expect(answersOf(session)).toEqual(["1 loaded"]);
});

test("a turn is not suspended while it waits for its own commit", () => {
  const session = waiting({ kind: "sync" }).handle(LINGERED);
  session.commit();
  expect(session.take("deliver")).toMatchObject([{ effect: 1 }]);
});

test("a timer that fires starts the turn's clock, and a drain then lets its step finish", () => {
  const session = waiting(GO).say({ type: "fired", timer: 1 }).handle({ type: "drain" });
  expect(session.take("resume")).toHaveLength(1);
  expect(session.take("leave-sandbox")).toEqual([]);
});

test("a cancel that overtakes its task keeps it from running", () => {
  const session = new ScriptedSession();
  const answers = session.dispatch([cancel("a"), task("a")]);
  session.commit();
  expect(answers).toMatchObject([{ verdicts: [{ status: "cancelled" }, { status: "cancelled" }] }]);
  expect(session.take("find-sandbox")).toEqual([]);
});

test("a cancel outlives the node, and the turn may do nothing new", () => {
  const session = running();
  session.dispatch([cancel("first")]);
  session.commit();
  const next = recovered(session).say(ask(1, { kind: "call", agent: "helper" }));
  expect(next.take("interrupt")).toMatchObject([{ error: { code: "cancelled" } }]);
  next.commit();
  expect(next.recorded("posted")).toEqual([]);
});

test.each([
  ["helper", "posted"],
  ["undeclared", "responded"],
])("no commit ends between a call to %s and what is %s for it", (agent, follower) => {
  const session = running();
  const filler = (size) => ({ type: "stepped", step: "", data: Buffer.alloc(size) });
  // These leave less room in the commit than the call's own record takes.
  session
    .say(filler(130_850))
    .say(filler(130_850))
    .say(ask(1, { kind: "call", agent }))
    .say(filler(1));
  const [first] = session.commit();
  expect(first.records.map(({ type }) => type)).toEqual(["stepped", "stepped", "asked", follower]);
});

test("a cancelled turn ends after the task that it called, on this node or the next", () => {
  const session = waiting({ kind: "call", agent: "helper" });
  session.dispatch([cancel("first")]);
  const end = { type: "end", error: {}, change: bytes("kept") };
  session.say(end).commit();
  for (const node of [recovered(session).say(end), session]) {
    node.commit();
    expect(node.recorded("posted").at(-1).purpose.kind).toBe("cancel");
    expect(node.recorded("ended")).toEqual([]);
    node.dispatch([task("first", { purpose: { kind: "answer", effect: 1, error: { code: "cancelled" } } })]);
    node.commit();
    expect(node.journal.slice(-2)).toMatchObject([{ type: "changed" }, { error: { code: "cancelled" } }]);
  }
});
