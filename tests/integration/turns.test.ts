import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { startFleet, until } from "../support/fleet.ts";
import { dataOfType, deployTurn, eventsUntil, linesOf } from "../support/turns.ts";

let world: Awaited<ReturnType<typeof startFleet>>;
beforeAll(async () => {
  world = await startFleet();
});
afterAll(() => world?.stop());

describe.concurrent("a turn", () => {
  it("checks its input against the schema, and gets the schema's output", async (test) => {
    const { session } = await deployTurn(world, test, join(import.meta.dirname, "agents/orders.ts"));
    expect(await session.run({ item: "tea" })).toEqual({ item: "tea", count: 1, total: 1 });
    const { error } = await session.sendAndWait({ item: "tea", count: -2 });
    expect(error).toMatchObject({ code: "invalid_input", message: expect.stringContaining("input.count") });
    expect(await session.run({ item: "jam", count: 2 })).toEqual({ item: "jam", count: 2, total: 3 });
  });

  it("gets fresh modules", async () => {
    await world.deploy(`let turns = 0; export default { name: "fresh", onTask: () => ++turns };`);
    const agent = world.client.agent("fresh");
    for (const id of ["a", "a", "b"]) expect(await agent.session(id).run(null)).toBe(1);
    expect(world.sandboxPids("fresh")).toHaveLength(1);
  });

  it("keeps its changes when it throws", async (test) => {
    const { session } = await deployTurn(world, test, (ctx) => {
      ctx.state.tries = (ctx.state.tries ?? 0) + 1;
      throw new RangeError("no luck");
    });
    const { error } = await session.sendAndWait(null);
    expect(error).toMatchObject({ code: "agent_error", name: "RangeError", message: "no luck" });
    await session.hibernate();
    await session.sendAndWait(null);
    expect((await session.get()).state).toEqual({ tries: 2 });
  });

  it("emits and logs once, with its ids, although it is replayed", async (test) => {
    const { name, api, session, killSandbox } = await deployTurn(world, test, async (ctx, { get }) => {
      ctx.emit("note", { ids: [ctx.sessionId, ctx.taskId] });
      ctx.log.warn("100%s of %d", "%s", 3);
      console.log({ from: "console" });
      process.stderr.write("stderr\n");
      await ctx.step("done", () => ctx.emit("note", "finished step"));
      await ctx.step("cut", async () => {
        ctx.emit("note", "unfinished step");
        console.info("in a step");
        await get("/held");
      });
      ctx.emit("note", "after");
      console.error("last");
    });
    const { task_id, trace_id } = await session.send(null);
    const { response } = await api.arrival("/held");
    await killSandbox();
    response.end();

    const events = await eventsUntil(session, "task.completed");
    expect(dataOfType(events, "note")).toEqual([
      { ids: ["main", task_id] },
      "finished step",
      "unfinished step",
      "after",
    ]);
    await until(() => linesOf(world, name).at(-1)?.message === "last");
    expect(linesOf(world, name).map(({ level, message }) => `${level} ${message}`)).toEqual([
      "warn 100%s of 3",
      "info { from: 'console' }",
      "error stderr",
      "info in a step",
      "error last",
    ]);
    for (const { fields } of linesOf(world, name))
      expect(fields).toMatchObject({ session_id: "main", task_id, trace_id });
  });

  it("cannot emit an event that passes for the runtime's", async (test) => {
    const { session } = await deployTurn(world, test, (ctx, { input }) => ctx.emit(input));
    for (const type of ["task.completed", "two\nlines", ""])
      expect((await session.sendAndWait(type)).error.message).toContain("an event's type is 1 to 128 characters");
  });

  it("stays on its version across a deploy and the loss of its sandbox", async (test) => {
    const agent = await deployTurn(world, test, async (_, { post }) => `old ${await post("/held", "old")}`);
    const output = agent.session.run(null);
    const { response } = await agent.api.arrival("/held");
    await agent.deploy(() => "new");
    await agent.killSandbox();
    response.end("answer");
    expect(await output).toBe("old answer");
    expect(await agent.session.run(null)).toBe("new");
  });

  it("hibernates its session on ctx.hibernate", async (test) => {
    const { session } = await deployTurn(world, test, (ctx) => ctx.hibernate());
    await session.run(null);
    expect((await eventsUntil(session, "session.hibernated")).at(-1).data).toEqual({ reason: "agent" });
  });

  it("takes its timers with it when it ends, and aborts ctx.signal", async (test) => {
    const { session } = await deployTurn(world, test, async (ctx, { input, sleep }) => {
      if (input === "look") return sleep(20).then(() => globalThis.leftovers);
      globalThis.leftovers = [];
      setInterval(() => globalThis.leftovers.push("interval"), 1);
      ctx.signal.addEventListener("abort", () => globalThis.leftovers.push("abort"));
    });
    await session.run("leave");
    expect(await session.run("look")).toEqual(["abort"]);
  });
});

describe.concurrent("a step", () => {
  it("runs once, and gives the same result or error live and replayed", async (test) => {
    const { api, session, killSandbox } = await deployTurn(world, test, async (ctx, { post }) => {
      class Declined extends Error {
        name = "Declined";
        status = 402;
        retry = () => {};
      }
      const bodies = {
        rich: () => ({ at: new Date(5), ids: new Map([[1n, Buffer.from("x")]]), none: undefined }),
        nothing: () => {},
        builtIn: () => Promise.reject(new TypeError("outer", { cause: new RangeError("inner") })),
        custom: () => Promise.reject(new Declined("no funds")),
        text: () => Promise.reject("text"),
        unstorable: () => ({ list: [new URL("http://a.test")] }),
      };
      const show = (value) => require("node:util").inspect(value, { breakLength: Infinity });
      const seen = { ran: 0 };
      for (const [name, body] of Object.entries(bodies)) {
        seen[name] = await ctx
          .step(name, () => ++seen.ran && body())
          .then(show, (error) =>
            error instanceof Error
              ? [error.constructor.name, String(error), { ...error }, String(error.cause)]
              : { threw: error },
          );
      }
      await post("/held", { ...seen, ran: undefined });
      return seen;
    });
    const output = session.run(null);
    const { body, response } = await api.arrival("/held");
    await killSandbox();
    response.end();
    expect(await output).toEqual({ ...JSON.parse(body), ran: 0 });
    expect(JSON.parse(body)).toEqual({
      rich: "{ at: 1970-01-01T00:00:00.005Z, ids: Map(1) { 1n => <Buffer 78> }, none: undefined }",
      nothing: "undefined",
      builtIn: ["TypeError", "TypeError: outer", {}, "RangeError: inner"],
      custom: ["Error", "Declined: no funds", { status: 402 }, "undefined"],
      text: { threw: "text" },
      unstorable: ["Error", expect.stringMatching(/unstorable.*list\[0\] is an instance of URL/), {}, "undefined"],
    });
  });

  it("keeps its place among parallel steps of one name, and takes in nested ones", async (test) => {
    const { api, session, killSandbox } = await deployTurn(world, test, async (ctx, { get, post }) => {
      const order = [];
      const work = async (path) => {
        order.push(await ctx.step("work", () => ctx.step("inner", () => get(path))));
        await get(`/ended${path}`);
      };
      await Promise.all(["/held/1", "/held/2", "/held/3"].map(work));
      return post("/order", order);
    });
    const output = session.run(null);
    for (const number of [3, 1]) {
      (await api.arrival(`/held/${number}`)).response.end(`result ${number}`);
      await api.arrival(`/ended/held/${number}`);
    }
    await killSandbox();
    (await api.arrival("/held/2")).response.end("result 2");
    expect(await output).toBe("/order 1");
    expect(JSON.parse(api.at("/order")[0].body)).toEqual(["result 3", "result 1", "result 2"]);
    expect(api.arrivals).toHaveLength(7);
  });

  it("cannot use ctx.state, even after an await", async (test) => {
    const { session } = await deployTurn(world, test, (ctx, { sleep }) =>
      ctx.step("peek", () => sleep(1).then(() => ctx.state)),
    );
    expect((await session.sendAndWait(null)).error.message).toContain("ctx.state cannot be used inside a step");
  });
});
