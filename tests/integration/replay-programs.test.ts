import fc from "fast-check";
import { afterAll, beforeAll, expect, it } from "vitest";
import { startFleet, until } from "../support/fleet.ts";
import { dataOfType, deployTurn, eventsUntil } from "../support/turns.ts";

let world: Awaited<ReturnType<typeof startFleet>>;
beforeAll(async () => {
  world = await startFleet();
});
afterAll(() => world?.stop());

const { program } = fc.letrec((tie) => ({
  leaf: fc.tuple(fc.constantFrom("post", "get", "bytes", "sleep", "timeout", "step", "random"), fc.nat(8)),
  branch: fc.tuple(fc.constantFrom("series", "all", "race"), fc.array(tie("part"), { minLength: 2, maxLength: 3 })),
  part: fc.oneof({ maxDepth: 2 }, tie("leaf"), tie("branch")),
  program: fc.array(tie("part"), { minLength: 3, maxLength: 6 }),
}));

/** Every result goes into a trace, and every request carries the trace so far. */
async function interpret(ctx, { input, url, sleep, get, post }) {
  const trace = [];
  const unfinished = [];
  const run = async ([kind, argument], place) => {
    const path = `/${ctx.sessionId}/${place}`;
    const before = [...trace];
    const parts = () => argument.map((part, index) => run(part, `${place}.${index}`));
    const kinds = {
      post: () => post(path, before),
      get: () => get(path),
      bytes: () =>
        fetch(url + path, { method: "PUT", body: Buffer.from(JSON.stringify(before)) }).then((r) => r.text()),
      sleep: () => sleep(argument * 3, "slept"),
      timeout: () => fetch(url + path, { signal: AbortSignal.timeout(argument * 3) }).then((r) => r.text(), String),
      step: () => ctx.step("step", async () => [Math.random(), await post(path, before), await sleep(argument, 0)]),
      random: () => crypto.randomUUID(),
      all: () => Promise.all(parts()),
      race() {
        const racers = parts();
        unfinished.push(...racers);
        return Promise.race(racers);
      },
      async series() {
        for (const [index, part] of argument.entries()) await run(part, `${place}.${index}`);
      },
    };
    const entry = JSON.stringify([place, await kinds[kind](), Date.now(), Math.random()]);
    trace.push(entry);
    ctx.emit("entry", entry);
    return place;
  };
  await run(["series", input], "0");
  while (unfinished.length > 0) await unfinished.pop();
  await post(`/held/${ctx.sessionId}`, trace);
  return trace;
}

it("random programs, cut at random points, end as they began and send nothing twice", async (test) => {
  const { api, sessionOf, killSandbox } = await deployTurn(world, test, interpret);
  let sessions = 0;
  const programs = fc.array(program, { minLength: 15, maxLength: 15 });
  const property = fc.asyncProperty(programs, fc.integer({ min: 1, max: 60 }), async (batch, cutAfter) => {
    api.arrivals.length = 0;
    const ids = batch.map(() => `s${++sessions}`);
    const outputs = Promise.all(batch.map((input, index) => sessionOf(ids[index]).run(input)));
    // No turn ends before its last request is answered, so the kill always cuts one.
    const held = () => api.arrivals.filter(({ path }) => path.startsWith("/held"));
    await until(() => api.arrivals.length >= cutAfter || held().length === batch.length);
    await killSandbox();
    await Promise.race([outputs, until(() => held().length === batch.length)]);
    for (const { response } of held()) response.end();

    const paths = api.arrivals.map(({ path }) => path);
    expect(paths).toEqual([...new Set(paths)]);
    for (const [index, trace] of (await outputs).entries()) {
      for (const { path, body } of api.arrivals) {
        const sent = body && path.split("/").includes(ids[index]) ? JSON.parse(body) : [];
        expect(trace.slice(0, sent.length)).toEqual(sent);
      }
      expect(dataOfType(await eventsUntil(sessionOf(ids[index]), "task.completed"), "entry")).toEqual(trace);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 8, endOnFailure: true });
});
