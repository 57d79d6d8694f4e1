import { existsSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { addressOf, withNats } from "../chaos/nats.ts";
import { startFleet, until } from "../support/fleet.ts";
import { dataOfType, deployTurn, eventsUntil } from "../support/turns.ts";
import { endOf, sendToSleep } from "../support/waiting.ts";

let world: Awaited<ReturnType<typeof startFleet>>;
beforeAll(async () => {
  world = await startFleet({ counts: { monitor: 0 } });
});
afterAll(() => world?.stop());

const cancel = ({ task_id }) => world.client.cancel(task_id);
const statusOf = async (receipt) => (await endOf(world, receipt)).status;

/** Notes all that it does in its state. */
async function noting(ctx, { input, get }) {
  ctx.state.notes = [...(ctx.state.notes ?? []), input];
  ctx.emit("began", input);
  try {
    if (input === "request") await get("/held");
    if (input === "wait") await ctx.waitFor("never");
  } catch {
    ctx.state.notes.push(`tidied ${ctx.signal.aborted}`);
  }
}

test.concurrent("cancel ends a queued, running or waiting task, and keeps what it did", async (context) => {
  const { session, api, name } = await deployTurn(world, context, noting);
  const [running, queued] = [await session.send("request"), await session.send("queued")];
  const { response } = await api.arrival("/held");
  expect(await cancel(queued)).toMatchObject({ status: "cancelled", error: { code: "cancelled" } });
  expect((await cancel(running)).status).toBe("cancelled");
  await until(() => response.destroyed, "the request to be aborted");

  const waiting = await sendToSleep(world, session, "wait");
  await withNats(world.fleet, (manager) =>
    manager
      .jetstream()
      .publish(`dormouse.submit.${addressOf(name, "main")}`, JSON.stringify({ cancel: waiting.task_id })),
  );
  expect(await statusOf(waiting)).toBe("cancelled");

  const ended = await session.sendAndWait("quick");
  expect(await cancel(ended)).toEqual(ended);
  expect((await session.get()).state.notes).toEqual(["request", "tidied true", "wait", "tidied true", "quick"]);
  expect(dataOfType(await eventsUntil(session, "task.completed"), "began")).toEqual(["request", "wait", "quick"]);
});

test.concurrent("cancel does not report success while the work goes on", async (context) => {
  const { session, api } = await deployTurn(world, context, async (ctx, { input, post, sleep }) => {
    if (input === "check") return post("/check");
    await ctx.step("stubborn", async () => {
      for (;;)
        await post("/work").then(
          () => sleep(5),
          () => sleep(5),
        );
    });
  });
  const receipt = await session.send("work");
  await api.arrival("/work", 3);
  expect((await cancel(receipt)).status).toBe("cancelled");
  // A request that had already left may still land, ahead of this one.
  await session.run("check");
  const done = api.at("/work").length;
  for (let round = 0; round < 5; round++) await session.run("check");
  expect(api.at("/work")).toHaveLength(done);
});

test.concurrent("cancel stops code that never yields, with its sandbox", async (context) => {
  const { session, api, name } = await deployTurn(world, context, async (ctx, { input, get }) => {
    if (input !== "spin") return "alive";
    await get("/started");
    ctx.emit("spinning");
    // Blocks like a busy loop, and leaves the cores to the other tests.
    await new Promise(setImmediate);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  });
  const receipt = await session.send("spin");
  await api.arrival("/started");
  await eventsUntil(session, "spinning");
  const [pid] = world.sandboxPids(name);
  expect((await cancel(receipt)).status).toBe("cancelled");
  await until(() => !existsSync(`/proc/${pid}`), "the sandbox to be gone");
  expect(await session.run("next")).toBe("alive");
});

test.concurrent("a task's busy policy overrides its agent's", async (context) => {
  const { session } = await deployTurn(world, context, noting, { busy: "reject" });
  const waiting = await sendToSleep(world, session, "wait");
  await expect(session.send("refused")).rejects.toMatchObject({ status: 409, code: "session_busy" });
  const queued = await session.send("queued", { busy: "queue" });
  await session.run("urgent", { busy: "interrupt" });
  expect([await statusOf(waiting), await statusOf(queued)]).toEqual(["cancelled", "cancelled"]);
  await session.run("free");
  expect((await session.get()).state.notes).toEqual(["wait", "tidied true", "urgent", "free"]);
});

test.concurrent("an agent that interrupts is not interrupted by a repeat or a signal", async (context) => {
  const { session, api } = await deployTurn(world, context, noting, { busy: "interrupt" });
  const first = await session.send("request");
  await api.arrival("/held");
  const second = await session.send("request", { idempotencyKey: "second" });
  const { response } = await api.arrival("/held", 2);
  await session.send("request", { idempotencyKey: "second" });
  await session.signal("other");
  response.end();
  expect([await statusOf(first), await statusOf(second)]).toEqual(["cancelled", "completed"]);
});
