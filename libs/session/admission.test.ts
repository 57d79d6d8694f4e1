import { expect, test } from "vitest";
import { bytes, keyOf, running, ScriptedSession, task } from "../../tests/support/scripted-session.ts";

const waiter = { gateway: "gateway", ticket: 7 };
const outcomesOf = ([{ verdicts }]) => verdicts.map(({ status, code }) => status ?? code);

function submit(session, tasks, fields) {
  const answers = session.dispatch(tasks, fields);
  session.commit();
  return outcomesOf(answers);
}

test("a receipt waits for its commit", () => {
  const session = new ScriptedSession();
  const answers = session.dispatch([task("a")]);
  expect(answers).toEqual([]);
  session.commit();
  expect(answers).toEqual([{ verdicts: [{ status: "queued", trace: "trace of a" }] }]);
});

test("a repeat gets the first task's receipt, and another input under its key is a conflict", () => {
  const session = running();
  const answers = session.dispatch([task("first", { trace: "another" })]);
  session.commit();
  expect(answers).toEqual([{ verdicts: [{ status: "running", trace: "trace of first" }] }]);
  const tasks = [task("b"), task("b"), task("b", { inputHash: "other" })];
  expect(submit(session, tasks)).toEqual(["queued", "queued", "idempotency_conflict"]);
  expect(session.recorded("accepted")).toHaveLength(2);
});

test.each([
  ["inboxTasks", 2, bytes("small")],
  ["inboxBytes", 1500, Buffer.alloc(1000)],
  ["inboxBytes", 1_500_000, { id: "blob", size: 1_000_000 }],
])("at limits.%s new tasks are refused by name, and repeats still answered", (name, limit, input) => {
  const session = new ScriptedSession({ limits: { [name]: limit } });
  const answers = session.dispatch(["a", "b", "c", "a"].map((key) => task(key, { input })));
  session.commit();
  expect(outcomesOf(answers)).toEqual(["queued", "queued", "inbox_full", "queued"]);
  expect(answers[0].verdicts[2].message).toContain(`limits.${name} (${limit})`);
});

test("a full store refuses only what is new", () => {
  expect(submit(running(), [task("first"), task("new")], { full: true })).toEqual(["running", "store_full"]);
});

test("a resent dispatch keeps its refusal although there is room by now", () => {
  const session = running({ limits: { inboxTasks: 1 } });
  expect(submit(session, [task("b")], { id: 5 })).toEqual(["inbox_full"]);
  session.say({ type: "end" }).commit();
  expect(submit(session, [task("b")], { id: 5 })).toEqual(["inbox_full"]);
});

test("a dispatch from before the latest, or from an older lease, decides nothing", () => {
  const session = new ScriptedSession();
  submit(session, [task("a")], { lease: 2, id: 5 });
  expect(session.dispatch([task("b")], { lease: 2, id: 4 })).toEqual([{ retry: true }]);
  expect(session.dispatch([task("b")], { lease: 1, id: 9 })).toEqual([{ retry: true }]);
  expect(submit(session, [task("c")], { lease: 3, id: 1 })).toEqual(["queued"]);
  expect(session.recorded("accepted").map(({ key }) => key)).toEqual([keyOf("a"), keyOf("c")]);
});

test("only keys stamped no later than an ended task are looked up", () => {
  const session = new ScriptedSession({ newestStamp: 100 });
  expect(submit(session, [task("a", { stamp: 200 })])).toEqual(["queued"]);
  session.sandboxReady().say({ type: "end" }).commit();
  expect(session.take("look-up")).toEqual([]);
  session.dispatch([task("none"), task("same", { stamp: 200 }), task("later", { stamp: 201 })]);
  expect(session.take("look-up")).toMatchObject([{ keys: [keyOf("none"), keyOf("same", 200)] }]);
});

test("what the store finds decides: a result, a conflict, a deletion or a new task", () => {
  const session = new ScriptedSession({ newestStamp: 0 });
  const ended = { ...task("a"), type: "ended", data: bytes("output") };
  const answers = session.dispatch([task("a", { waiter }), task("b"), task("c"), task("d")]);
  const [{ query }] = session.take("look-up");
  expect(session.take("find-sandbox")).toEqual([]);
  session.handle({ type: "looked-up", query, found: [ended, { ...ended, inputHash: "other" }, "deleted", null] });
  expect(session.take("result")).toEqual([]);
  session.commit();
  expect(outcomesOf(answers)).toEqual(["completed", "idempotency_conflict", "task_deleted", "queued"]);
  expect(session.take("result")).toMatchObject([{ waiter, ended }]);
});

test("a task that ends while its dispatch is being looked up does not run again", () => {
  const session = running();
  session.dispatch([task("second")]);
  session.say({ type: "end" }).sandboxReady().commit();
  const answers = session.dispatch([task("second"), task("third")]);
  const [{ query, keys }] = session.take("look-up");
  expect(keys).toEqual([keyOf("third")]);
  session.say({ type: "end" }).commit();
  session.handle({ type: "looked-up", query, found: [null] }).commit();
  expect(outcomesOf(answers)).toEqual(["completed", "queued"]);
});

test("with no node, a dispatch is journaled and the lock given up in one commit", () => {
  const session = new ScriptedSession({ nodeless: true });
  session.dispatch([task("a")]);
  expect(session.commit()).toMatchObject([{ records: [{ type: "accepted" }], unfinished: 1, release: true }]);
  expect(session.take("find-sandbox")).toEqual([]);
});

test("a refused task does not make a session, or bring a deleted one back", () => {
  const session = new ScriptedSession({ newestStamp: 0 });
  const answers = session.dispatch([task("a")]);
  const [{ query }] = session.take("look-up");
  expect(session.commit()).toEqual([]);
  session.handle({ type: "looked-up", query, found: ["deleted"] });
  expect(session.commit()).toMatchObject([{ records: [], release: true }]);
  expect(outcomesOf(answers)).toEqual(["task_deleted"]);
});
