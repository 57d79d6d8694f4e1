import { expect, test } from "vitest";
import { bytes, recovered, running, ScriptedSession, task } from "../../tests/support/scripted-session.ts";
import { encode } from "../protocol/codec.ts";
import { INLINE_BYTES } from "../protocol/payload.ts";
import { Fold } from "./fold.ts";

const NATS_MESSAGE_BYTES = 1024 * 1024;
const emitted = (size) => ({ type: "emitted", scope: "", name: "tick", data: Buffer.alloc(size) });

test("one commit is in flight at a time, and the next takes all that came meanwhile", () => {
  const session = running();
  const { after } = session.say(emitted(1)).core.takeCommit();
  expect(session.say(emitted(2)).say(emitted(3)).core.takeCommit()).toBeUndefined();
  const commits = session.handle({ type: "committed" }).commit();
  expect(commits).toMatchObject([{ after: after + 1, records: [emitted(2), emitted(3)] }]);
});

test("a backlog is cut to fit NATS; the result and the release wait for its last commit", () => {
  const session = running();
  for (let count = 0; count < 20; count++) session.say(emitted(INLINE_BYTES));
  session.say({ type: "end", hibernate: true });
  const early = session.commit(10);
  expect(session.take("result")).toEqual([]);
  for (const commit of early) {
    expect(commit).toMatchObject({ release: false, unfinished: 1, snapshot: undefined });
    expect(encode(commit.records).length).toBeLessThan(NATS_MESSAGE_BYTES / 2);
  }
  expect(session.commit()).toMatchObject([{ release: true, unfinished: 0, snapshot: expect.anything() }]);
  expect(session.take("result")).toHaveLength(1);
  expect(session.recorded("emitted")).toHaveLength(20);
});

test("a change of state whose end was cut off does not count", () => {
  const session = running();
  session.say(emitted(INLINE_BYTES)).say({ type: "end", change: Buffer.alloc(INLINE_BYTES) });
  expect(session.commit(1)[0].records.at(-1).type).toBe("changed");
  const next = recovered(session).say({ type: "end" });
  next.dispatch([task("second", { stamp: 1 })]);
  expect(next.sandboxReady().take("run").at(-1).state).toEqual([]);
});

test("snapshots keep what a wake reads, and what they write, in proportion", () => {
  const session = new ScriptedSession();
  const snapshots = [];
  for (let stamp = 1; stamp <= 500; stamp++) {
    session.dispatch([task("task", { stamp })]);
    session.sandboxReady().say({ type: "end", change: bytes(String(stamp).padEnd(1000)) });
    snapshots.push(...session.commit().flatMap(({ snapshot }) => snapshot ?? []));
  }
  const last = snapshots.at(-1);
  const tail = session.journal.slice(last.position);
  const fold = new Fold(last);
  for (const record of tail) fold.apply(record);
  const changes = session.recorded("changed").map(({ data }) => data);
  expect(Buffer.concat(fold.state).equals(Buffer.concat(changes))).toBe(true);
  expect(encode(tail).length).toBeLessThan(2 * fold.stateBytes);
  expect(encode(snapshots).length).toBeLessThan(1.5 * encode(session.journal).length);
});

test("hibernation waits for every task, and a dispatch that comes too late is sent on", () => {
  const session = running();
  session.handle({ type: "hibernate", reason: "request" }).dispatch([task("second")]);
  session.say({ type: "end" }).sandboxReady().commit();
  expect(session.take("released")).toEqual([]);
  expect(session.say({ type: "end" }).dispatch([task("third")])).toEqual([{ retry: true }]);
  session.commit();
  expect(session.journal.at(-1)).toEqual({ type: "hibernated", reason: "request" });
  expect(session.take("released")).toHaveLength(1);
});
