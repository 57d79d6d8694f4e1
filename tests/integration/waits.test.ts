import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { addressOf, withNats } from "../chaos/nats.ts";
import { countsOf } from "../chaos/processes.ts";
import { startFleet, until } from "../support/fleet.ts";
import { numberedText } from "../support/probe.ts";
import { dataOfType, deployTurn, eventsUntil } from "../support/turns.ts";
import { crash, endOf, sendToSleep } from "../support/waiting.ts";

/** Past the longest of the fleet's own time-outs, which is JetStream's redelivery after 10 s. */
const LONG_TOOL_MS = 11_000;
const LARGE = numberedText(1_500_000);

vi.setConfig({ maxConcurrency: 6 });
let world: Awaited<ReturnType<typeof startFleet>>;
beforeAll(async () => {
  world = await startFleet();
});
afterAll(() => world?.stop());

const outputOf = async (receipt) => {
  const { output, error } = await endOf(world, receipt);
  return error ?? output;
};

test.concurrent("a tool that runs for minutes is not started a second time", async (context) => {
  const { session, api } = await deployTurn(world, context, async (ctx, { post }) => {
    // An open wait must not make the turn look idle.
    return Promise.race([ctx.step("tool", () => post("/held")), ctx.waitFor("never")]);
  });
  const receipt = await session.send(null);
  const { response } = await api.arrival("/held");
  await sleep(LONG_TOOL_MS);
  expect((await world.client.task(receipt.task_id)).status).toBe("running");
  response.end("done");
  expect(await outputOf(receipt)).toBe("done");
  expect(api.arrivals).toHaveLength(1);
});

test.concurrent("a sleep lasts its time, and the turn repeats nothing on waking", async (context) => {
  const { session, api } = await deployTurn(world, context, async (ctx, { post }) => {
    await post("/before");
    const start = Date.now();
    await ctx.sleep("1500ms");
    await ctx.sleep(new Date(0));
    return Date.now() - start;
  });
  expect(await session.run(null)).toBeGreaterThanOrEqual(1500);
  expect(api.arrivals).toHaveLength(1);
});

test.concurrent("a signal that arrives just before the wait is not missed", async (context) => {
  const { session, api } = await deployTurn(world, context, async (ctx, { get }) => {
    await get("/held");
    return [(await ctx.waitFor("early")).data, (await ctx.waitFor("late")).data];
  });
  await session.signal("early", "before the session");
  const receipt = await session.send(null);
  const { response } = await api.arrival("/held");
  await session.signal("late", "before the wait");
  response.end();
  expect(await outputOf(receipt)).toEqual(["before the session", "before the wait"]);
});

test.concurrent("a signal during a step does not start a second attempt", async (context) => {
  const { session, api } = await deployTurn(world, context, async (ctx, { get }) => {
    const signal = ctx.waitFor("go");
    // The timer starts the step in a turn that has said it is waiting.
    await new Promise((resolve) => setTimeout(resolve, 20));
    return [await ctx.step("work", () => get("/held")), (await signal).data];
  });
  const receipt = await session.send(null);
  const { response } = await api.arrival("/held");
  await session.signal("go", 1);
  await session.signal("other");
  response.end("worked");
  expect(await outputOf(receipt)).toEqual(["worked", 1]);
  expect(api.arrivals).toHaveLength(1);
});

test.concurrent("each signal is given once, in order, with its sender, and then the wait times out", async (context) => {
  const { session, name } = await deployTurn(world, context, (ctx) =>
    ctx.waitFor("note", { timeout: "50ms" }).catch(({ name, message }) => `${name}: ${message}`),
  );
  await session.signal("note", 1, { idempotencyKey: "one" });
  await session.signal("note", 1, { idempotencyKey: "one" });
  await expect(session.signal("note", 2, { idempotencyKey: "one" })).rejects.toThrow("another input");
  await session.signal("note", LARGE);
  await withNats(world.fleet, (manager) =>
    manager.jetstream().publish(`dormouse.submit.${addressOf(name, "main")}`, '{"signal":"note","input":3}'),
  );
  await session.hibernate();
  expect(await session.run(null)).toEqual({ data: 1, sender: expect.stringMatching(/^key:./) });
  expect((await session.run(null)).data === LARGE).toBe(true);
  expect(await session.run(null)).toEqual({ data: 3, sender: "nats" });
  expect(await session.run(null)).toBe('TimeoutError: timed out waiting for the signal "note"');
});

test.concurrent("a received task ends with its reply, or with the turn, or in a turn of its own", async (context) => {
  const { session } = await deployTurn(world, context, async (ctx, { input }) => {
    if (input !== "host") return `own turn for ${input}`;
    const replied = await ctx.receive();
    replied.reply(`${replied.input.length} ${replied.input.slice(-1000, -996)}`);
    const taken = (await ctx.receive()).input;
    await ctx.receive();
    return `${taken} ${await ctx.receive({ timeout: 0 }).catch(({ name }) => name)}`;
  });
  const host = await sendToSleep(world, session, "host");
  expect(await session.run(LARGE)).toBe("1500000 1499");
  const others = [await session.send("taken"), await session.send("unread")];
  expect(await Promise.all([host, ...others].map(outputOf))).toEqual([
    "taken TimeoutError",
    "taken TimeoutError",
    "own turn for unread",
  ]);
});

test.concurrent.for(["is cancelled", "is killed"])(
  "a task that a turn took does not run again when the turn %s",
  async (fate, context) => {
    const { session, api } = await deployTurn(
      world,
      context,
      async (ctx, { input, post }) => {
        if (input !== "is cancelled" && input !== "is killed") return post("/work", input);
        const task = await ctx.receive();
        await post("/work", task.input);
        while (input === "is killed");
        await ctx.sleep("1h").catch(() => task.reply("sorry"));
      },
      { limits: { blockedTime: "300ms" } },
    );
    const host = await session.send(fate);
    const taken = await session.send("once");
    await api.arrival("/work");
    if (fate === "is cancelled") await world.client.cancel(host.task_id);
    const { error } = await world.client.task(taken.task_id, { wait: "50s" });
    expect(error.code).toBe(fate === "is cancelled" ? "cancelled" : "limit_exceeded");
    expect(api.at("/work")).toHaveLength(1);
  },
);

test.concurrent("a slow replay uses up neither turnTime nor a cancel's grace", async (context) => {
  const { session } = await deployTurn(
    world,
    context,
    async (ctx) => {
      // Only the replay is slow, as it would be for a turn with a long past.
      const slow =
        globalThis.ran &&
        (() => new Promise((resolve) => require("node:crypto").pbkdf2("", "", 1, 1, "sha1", resolve)));
      globalThis.ran = true;
      for (const until = require("node:os").uptime() + 4; slow && require("node:os").uptime() < until; ) await slow();
      await ctx.step("first", () => 1);
      ctx.state.kept = true;
      await ctx.waitFor("never");
    },
    { limits: { turnTime: "3s" } },
  );
  const { task_id } = await sendToSleep(world, session);
  expect((await world.client.cancel(task_id)).status).toBe("cancelled");
  expect((await session.get()).state).toEqual({ kept: true });
});

test.concurrent("a received task that does not fit the schema fails alone", async () => {
  await world.deploy(`
    const validate = (value) => typeof value === "string" ? { value } : { issues: [{ message: "expected text" }] };
    export default {
      name: "typed",
      input: { "~standard": { version: 1, vendor: "test", validate } },
      onTask: async (ctx) => (await ctx.receive()).input,
    };`);
  const session = world.client.agent("typed").session("main");
  const host = await session.send("host");
  expect((await session.sendAndWait(7)).error).toMatchObject({ code: "invalid_input" });
  await session.send("fits");
  expect(await outputOf(host)).toBe("fits");
});

test.concurrent("a turn chats while it waits for approval, and its races keep their winners", async (context) => {
  const { session } = await deployTurn(world, context, async (ctx) => {
    for (const said = []; ; ) {
      const next = await Promise.race([ctx.waitFor("approval"), ctx.receive(), ctx.sleep("1h")]);
      if ("sender" in next) return [...said, next.data];
      next.reply(said.push(next.input));
    }
  });
  const host = await session.send(null);
  for (const [index, text] of ["hello", "still there?"].entries()) {
    expect(await session.run(text)).toBe(index + 1);
    await session.hibernate();
  }
  await session.signal("approval", "yes");
  expect(await outputOf(host)).toEqual(["hello", "still there?", "yes"]);
});

test.concurrent("a plain timer wakes a turn that waits for something else", async (context) => {
  const { session } = await deployTurn(world, context, (ctx, { sleep }) =>
    Promise.race([ctx.waitFor("never"), sleep(1600, "timer")]),
  );
  expect(await session.run(null)).toBe("timer");
});

test.concurrent("waiting does not use up turnTime, but running between waits does", async (context) => {
  const { session, sessionOf } = await deployTurn(
    world,
    context,
    async (ctx, { input, sleep }) => {
      if (input === "wait") return ctx.sleep("4s").then(() => "woke");
      for (let round = 0; round < 5; round++) {
        await ctx.step("work", () => sleep(900));
        await ctx.waitFor("go");
      }
    },
    { limits: { turnTime: "3s" } },
  );
  const waiter = await sessionOf("other").send("wait");
  const runner = await session.send("run");
  while ((await session.hibernate()).unfinished_tasks > 0) await session.signal("go");
  expect((await outputOf(runner)).message).toContain("limits.turnTime (3000 ms)");
  expect(await outputOf(waiter)).toBe("woke");
});

test("a waiting turn holds nothing, and outlives its node and its version", async (context) => {
  const { session, sessionOf, api, deploy } = await deployTurn(world, context, async (ctx, { post, input }) => {
    const before = await post(`/${ctx.sessionId}`);
    await (input === "sleep" ? ctx.sleep("2s") : ctx.waitFor("go"));
    return `old ${before}`;
  });
  const [node] = world.fleet.services["pool-manager"];
  const receipt = await sendToSleep(world, session);
  await until(async () => (await countsOf(world.client, node)).running_turns === 0);
  const sleeper = await sessionOf("sleeper").send("sleep");
  await eventsUntil(sessionOf("sleeper"), "task.waiting");
  await deploy(() => "new");

  await crash(node);
  await session.signal("go");
  expect([await outputOf(receipt), await outputOf(sleeper)]).toEqual(["old /main 1", "old /sleeper 1"]);
  expect(await session.run(null)).toBe("new");
  expect(api.arrivals).toHaveLength(2);
  const events = await eventsUntil(session, "task.completed");
  expect(dataOfType(events, "session.hibernated")).toEqual([{ reason: "waiting" }]);
  expect(events.map(({ type }) => type).filter((type) => type.startsWith("task."))).toEqual(
    ["queued", "running", "waiting", "running", "completed"].map((status) => `task.${status}`),
  );
});
