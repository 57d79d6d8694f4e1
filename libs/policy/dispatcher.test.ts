import { expect, test } from "vitest";
import { Dispatcher } from "./dispatcher.ts";
import { Liveness } from "./liveness.ts";

const address = "acme.support.czE";

function setUp(...names) {
  const nodes = new Liveness();
  for (const node of names) nodes.nodeBeat({ node, status: "ready" });
  const dispatcher = new Dispatcher({ lease: 1, nodes, isFull: () => false });
  const answer = ({ dispatch }, answer) => dispatcher.handle({ type: "answer", dispatch, answer });
  return {
    dispatcher,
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
  expect(dispatcher.handle({ type: "wake", address })).toEqual([]);
  expect(queue()).toMatchObject([{ type: "send", node: undefined }]);
});
