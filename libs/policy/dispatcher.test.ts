import { expect, test } from "vitest";
import { Dispatcher } from "./dispatcher.ts";
import { Liveness } from "./liveness.ts";

const address = "acme.support.czE";

function setUp(...names) {
  const nodes = new Liveness();
  for (const node of names) nodes.nodeBeat({ node, status: "ready" });
  const others = { waiting: false };
  const dispatcher = new Dispatcher({ lease: 1, nodes, isFull: () => false, hasQueue: () => others.waiting });
  const answer = ({ dispatch }, answer) => dispatcher.handle({ type: "answer", dispatch, answer });
  return {
    dispatcher,
    nodes,
    others,
    answer,
    accept: (send) => answer(send, { verdicts: send.dispatch.tasks.map(() => ({ status: "queued" })) }),
    queue: (size = 1) => dispatcher.handle({ type: "task", address, item: { task: { input: Buffer.alloc(size) } } }),
  };
}

test.each([
  [300, 1, 256],
  [10, 100_000, 3],
])("behind a dispatch in flight, %i tasks of %i bytes wait, and %i go next", (count, size, next) => {
  const { queue, accept } = setUp("a");
  const [first] = queue();
  expect(Array.from({ length: count }, () => queue(size)).flat()).toEqual([]);
  const [settle, send] = accept(first);
  expect([settle.type, send.dispatch.tasks.length]).toEqual(["settle", next]);
});

test("a session held elsewhere is followed there, and its next task goes straight there", () => {
  const { queue, answer, accept } = setUp("a", "b");
  const [first] = queue();
  const heldBy = first.node === "a" ? "b" : "a";
  const [second] = answer(first, { heldBy });
  expect(second).toEqual({ ...first, node: heldBy });
  accept(second);
  expect(queue()[0].node).toBe(heldBy);
});

test("a session held by a lost node is asked for again at the next tick, once", () => {
  const { dispatcher, queue, answer } = setUp("a");
  const [send] = queue();
  expect(answer(send, { heldBy: "lost" })).toEqual([]);
  expect([dispatcher.handle({ type: "tick" }), dispatcher.handle({ type: "tick" })]).toEqual([[send], []]);
});

test("an answer from before a reset settles nothing", () => {
  const { dispatcher, queue, accept } = setUp("a");
  const [before] = queue();
  dispatcher.handle({ type: "reset" });
  expect(queue()[0].dispatch.id).toBeGreaterThan(before.dispatch.id);
  expect(accept(before)).toEqual([]);
});

test("with no node, tasks go to the state-store and nothing is woken", () => {
  const { dispatcher, queue } = setUp();
  expect(dispatcher.handle({ type: "wake", address })).toEqual([{ type: "unplaced", address }]);
  expect(queue()).toMatchObject([{ type: "send", node: undefined }]);
});

const NO_ROOM = { noRoom: true };
const typesOf = (commands) => commands.map(({ type }) => type);

test("a session whose node is full goes to one with room, which is then preferred", () => {
  const { queue, answer, accept, nodes } = setUp("a", "b");
  const [first] = queue();
  const [second] = answer(first, NO_ROOM);
  expect([first.node, second.node].sort()).toEqual(["a", "b"]);
  accept(second);
  nodes.nodeBeat({ node: first.node, status: "ready" });
  expect(queue()[0].node).toBe(second.node);
});

test("with no room anywhere the state-store journals the task, and the session waits", () => {
  const { dispatcher, queue, answer, accept } = setUp("a", "b");
  const [toStore] = answer(answer(queue()[0], NO_ROOM)[0], NO_ROOM);
  expect(toStore.node).toBeUndefined();
  expect(typesOf(accept(toStore))).toEqual(["settle", "unplaced"]);
  expect(typesOf(dispatcher.handle({ type: "wake", address }))).toEqual(["unplaced"]);
});

test("a full node is sent its sessions' tasks, and must take those whose lock it has", () => {
  const { queue, answer, nodes } = setUp("a");
  nodes.nodeBeat({ node: "a", status: "ready", full: true });
  const [first] = queue();
  expect(first.node).toBe("a");
  const [again] = answer(answer(first, NO_ROOM)[0], { heldBy: "a" });
  expect(again).toMatchObject({ node: "a", dispatch: { wake: "always" } });
});

test("a new task does not overtake those who wait, nor cost its own session its turn", () => {
  const { dispatcher, queue, answer, accept, others, nodes } = setUp("a", "b");
  others.waiting = true;
  const [first] = queue();
  expect(first.dispatch.wake).toBe("never");
  const [toStore] = answer(first, NO_ROOM);
  expect([toStore.node, nodes.open.length]).toEqual([undefined, 2]);
  expect(dispatcher.handle({ type: "wake", address, reason: "room" })).toEqual([]);
  queue();
  const [, inTurn] = accept(toStore);
  expect([inTurn.node, inTurn.dispatch.wake]).toEqual([first.node, undefined]);
  expect(typesOf(accept(inTurn))).toEqual(["settle", "woken"]);
});
