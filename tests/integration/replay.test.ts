import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { startFleet, until } from "../support/fleet.ts";
import { deployTurn, eventsUntil } from "../support/turns.ts";

let world: Awaited<ReturnType<typeof startFleet>>;
beforeAll(async () => {
  world = await startFleet();
});
afterAll(() => world?.stop());

/** Runs a turn, and kills its sandbox while its request to `/held` is in flight. Gives the task and that request's body. */
async function cutAtHeld(test, onTask, input = null) {
  const { api, session, killSandbox } = await deployTurn(world, test, onTask);
  const task = session.sendAndWait(input);
  const { body, response } = await api.arrival("/held");
  await killSandbox();
  response.end("answer");
  return { ...(await task), api, session, posted: body && JSON.parse(body) };
}

describe.concurrent("after the loss of a sandbox", () => {
  it("clocks read as they did, and then go on in real time", async (test) => {
    const startedAt = Date.now();
    const { output, posted } = await cutAtHeld(test, async (_, { sleep, post }) => {
      const format = new Intl.DateTimeFormat("en", { second: "numeric", fractionalSecondDigits: 3 });
      const read = () => [Date.now(), new Date().toISOString(), Date(), performance.now(), format.format()];
      const readings = [read(), await sleep(5).then(read), [process.hrtime(), process.uptime()]];
      await post("/held", readings);
      return { readings, after: Date.now() };
    });
    expect(output.readings).toEqual(posted);
    const times = [startedAt, posted[0][0], posted[1][0], output.after, Date.now()];
    expect(times).toEqual(times.toSorted());
    expect(output.after).toBeGreaterThan(posted[1][0]);
  });

  it("random numbers are as they were, and are new in the next turn", async (test) => {
    const { output, posted, session } = await cutAtHeld(test, async (ctx, { input, post }) => {
      const nodeCrypto = require("node:crypto");
      const draw = () => [
        Math.random(),
        crypto.randomUUID(),
        crypto.getRandomValues(new Uint32Array(2)).join(),
        nodeCrypto.randomUUID(),
        nodeCrypto.randomBytes(8).toString("hex"),
        nodeCrypto.randomInt(2 ** 47),
        nodeCrypto.randomFillSync(Buffer.alloc(8)).toString("hex"),
        nodeCrypto.getRandomValues(new Uint8Array(8)).join(),
      ];
      const values = [...draw(), ...(await ctx.step("skipped", draw)), ...draw()];
      if (!input) await post("/held", values);
      return values;
    });
    expect(output).toEqual(posted);
    expect(output[1]).toMatch(/^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/);
    expect(new Set([...output, ...(await session.run("again"))]).size).toBe(48);
  });

  it("timers, intervals, time-outs and races keep their order", async (test) => {
    const { output, posted } = await cutAtHeld(test, async (_, { url, sleep, get, post }) => {
      const seen = [];
      const interval = setInterval(() => seen.push("tick"), 2);
      clearTimeout(setTimeout(() => seen.push("cleared"), 1));
      setImmediate(() => seen.push("immediate"));
      for (const delay of [1, 2, 4, 8]) seen.push(await Promise.race([get("/quick"), sleep(delay, "timer")]));
      seen.push(await Promise.race([get("/held/slow"), require("node:timers/promises").setTimeout(20, "late")]));
      await fetch(`${url}/held/slow`, { signal: AbortSignal.timeout(20) }).catch(({ name }) => seen.push(name));
      clearInterval(interval);
      await post("/held", seen);
      return seen;
    });
    expect(output).toEqual(posted);
    expect(output).toEqual(expect.arrayContaining(["tick", "immediate", "late", "TimeoutError"]));
    expect(output).not.toContain("cleared");
  });

  it("a timer that has fired is not waited for", async (test) => {
    const { output } = await cutAtHeld(test, async (_, { sleep, get }) => {
      // The machine's uptime is not replayed.
      const { uptime } = require("node:os");
      const [realStart, start] = [uptime(), Date.now()];
      await sleep(2000);
      const seconds = { real: uptime() - realStart, replayed: (Date.now() - start) / 1000 };
      await get("/held");
      return seconds;
    });
    expect(output.replayed).toBeGreaterThan(1.9);
    expect(output.real).toBeLessThan(1.9);
  });

  it("timers that fell due meanwhile fire in the order in which they fell due", async (test) => {
    const { name, api, session, killSandbox } = await deployTurn(world, test, async (_, { sleep, get }) => {
      const winner = Promise.race([sleep(1000, "later"), sleep(500, "sooner")]);
      await get("/held");
      return winner;
    });
    const output = session.run(null);
    const { response } = await api.arrival("/held");
    process.kill(-(await until(() => world.sandboxPids(name)[0])), "SIGSTOP");
    await sleep(1000);
    await killSandbox();
    response.end();
    expect(await output).toBe("sooner");
  });

  it("a streamed response goes on through several kills, and is asked for once", async (test) => {
    const { api, session, killSandbox } = await deployTurn(world, test, async (ctx, { url }) => {
      const chunks = [];
      const { body } = await fetch(`${url}/held`, { method: "POST" });
      for await (const chunk of body.pipeThrough(new TextDecoderStream())) {
        chunks.push(chunk);
        ctx.emit(chunk);
      }
      return chunks;
    });
    const output = session.run(null);
    const { response } = await api.arrival("/held");
    for (const chunk of ["one", "two", "three"]) {
      response.write(chunk);
      await eventsUntil(session, chunk);
      await killSandbox();
    }
    response.end("four");
    expect(await output).toEqual(["one", "two", "three", "four"]);
    const types = (await eventsUntil(session, "task.completed")).map(({ type }) => type);
    expect(types.filter((type) => !type.includes("."))).toEqual(await output);
    expect(api.arrivals).toHaveLength(1);
  });

  it("a form is matched although its boundary is new", async (test) => {
    const { output, api } = await cutAtHeld(test, async (_, { url, get }) => {
      const body = new FormData();
      body.set("file", new Blob(["content"]), "a.txt");
      return [await (await fetch(`${url}/form`, { method: "POST", body })).text(), await get("/held")];
    });
    expect(output).toEqual(["/form 1", "answer"]);
    expect(api.arrivals).toHaveLength(2);
  });

  it("an unfinished step runs again, and its requests are answered from the journal", async (test) => {
    const { output, posted, api } = await cutAtHeld(test, (ctx, { post }) =>
      ctx.step("order", async () => {
        const order = [Date.now(), crypto.randomUUID(), await post("/pay", 1), await post("/pay", 1)];
        return [order, await post("/held", order), await post("/pay", 1)];
      }),
    );
    expect(output).toEqual([posted, "answer", "/pay 3"]);
    expect(api.at("/held")).toHaveLength(1);
  });

  it("an unfinished step's parallel branches may overtake each other", async (test) => {
    const { name, api, session, killSandbox } = await deployTurn(world, test, (ctx, { post }) =>
      ctx.step("both", () =>
        Promise.all(["/held/slow", "/quick"].map(async (path) => post("/held", await post(path)))),
      ),
    );
    const output = session.run(null);
    const [slow, second] = await Promise.all([api.arrival("/held/slow"), api.arrival("/held")]);
    process.kill(-(await until(() => world.sandboxPids(name)[0])), "SIGSTOP");
    slow.response.end();
    await killSandbox();
    second.response.end("quick");
    await Promise.race([output, api.arrival("/held", 2).then(({ response }) => response.end("slow"))]);
    expect(await output).toEqual(["slow", "quick"]);
    expect(api.arrivals).toHaveLength(4);
  });

  it("a POST that nothing awaits is delivered once before the turn ends", async (test) => {
    const { output, api } = await cutAtHeld(test, (_, { url }) => {
      void fetch(`${url}/held`, { method: "POST" }).then(() => fetch(`${url}/next`, { method: "POST" }));
      return "returned";
    });
    expect(output).toBe("returned");
    expect(api.arrivals.map(({ path }) => path)).toEqual(["/held", "/next"]);
  });
});

describe.concurrent("a replay that has diverged", () => {
  it.for(["outside steps", "in a step"])("fails %s, naming both sides, and sends nothing", async (where, test) => {
    const onTask = (ctx, { input, post }) => {
      ctx.state.changed = true;
      // A temporary folder's name is not replayed.
      const order = () => post(require("node:fs").mkdtempSync("/tmp/order-")).then(() => post("/held"));
      return input === "in a step" ? ctx.step("order", order) : order();
    };
    const { error, api, session } = await cutAtHeld(test, onTask, where);
    expect(error.code).toBe("diverged");
    expect(error.message).toMatch(/the journal has POST \S+, but the code asks for a different POST \S+\/order-/);
    expect(api.arrivals).toHaveLength(2);
    expect((await session.get()).state?.changed).toBeUndefined();
  });

  it("fails if it returns before a recorded request", async (test) => {
    const agent = await deployTurn(world, test, async (_, { input, get }) => {
      const { existsSync, writeFileSync } = require("node:fs");
      if (input === "write") writeFileSync("/tmp/flag", "");
      else if (existsSync("/tmp/flag")) await get("/held");
    });
    await agent.session.run("write");
    const task = agent.session.sendAndWait("read");
    await agent.api.arrival("/held");
    await agent.killSandbox();
    const message = `the replay has diverged: the journal has GET ${agent.api.url}/held, but the code returns`;
    expect((await task).error).toMatchObject({ code: "diverged", message });
  });
});
