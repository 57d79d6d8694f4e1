import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { startFleet } from "../support/fleet.ts";
import { dataOfType, deployTurn, eventsUntil } from "../support/turns.ts";

let world: Awaited<ReturnType<typeof startFleet>>;
beforeAll(async () => {
  world = await startFleet();
});
afterAll(() => world?.stop());

async function loseNode() {
  const [node] = world.fleet.services["pool-manager"];
  node.child.kill("SIGKILL");
  await node.child.exited;
  await node.restart();
}

describe("after the loss of a node", () => {
  it("safe requests are repeated under their keys, and any other has an unknown outcome", async (test) => {
    const onTask = async (ctx, { input, sleep, get, post }) => {
      if (input === "uncaught") return post("/held/uncaught");
      const past = [Date.now(), await post("/paid"), await sleep(1), await ctx.step("id", () => Math.random())];
      const outcomes = await Promise.allSettled([
        get("/held/get"),
        post("/held/keyed", [...past, crypto.randomUUID()], { "Idempotency-Key": crypto.randomUUID() }),
        post("/held/declared"),
        post("/held/plain?query"),
        ctx.step("in a step", () => post("/held/step")),
      ]);
      return outcomes.map(({ value, reason }) => value ?? `${reason.name} ${reason.route}`);
    };
    const settings = (host) => ({ idempotent: [`POST ${host}/held/declared`] });
    const { api, session, sessionOf } = await deployTurn(world, test, onTask, settings);
    const [output, uncaught] = [session.run(null), sessionOf("other").sendAndWait("uncaught")];
    const safe = ["/held/get", "/held/keyed", "/held/declared"];
    const unsafe = ["/paid", "/held/plain?query", "/held/step", "/held/uncaught"];
    for (const path of [...safe, ...unsafe]) await api.arrival(path);
    await loseNode();
    for (const path of safe) (await api.arrival(path, 2)).response.end("repeated");

    const unknown = (path) => `OutcomeUnknownError POST ${api.url}${path}`;
    expect(await output).toEqual(["repeated", "repeated", "repeated", unknown("/held/plain"), unknown("/held/step")]);
    expect((await uncaught).error).toMatchObject({ code: "outcome_unknown", name: "OutcomeUnknownError" });
    for (const path of unsafe) expect(api.at(path)).toHaveLength(1);
    for (const path of ["/held/keyed", "/held/declared"]) {
      const [first, second] = api.at(path).map(({ headers, body }) => ({ key: headers["idempotency-key"], body }));
      expect(first.key).toBeTruthy();
      expect(second).toEqual(first);
    }
  });

  it("an SDK's own retry is refused until ctx.resolve, on the version that the turn began on", async (test) => {
    const { api, session, deploy } = await deployTurn(world, test, join(import.meta.dirname, "agents/retrying-sdk.ts"));
    const output = session.run(`${api.url}/held`);
    await api.arrival("/held/embeddings");
    await deploy(() => "a newer version");
    await loseNode();
    const looking = await api.arrival("/held/looking");
    expect(api.at("/held/embeddings")).toHaveLength(1);
    looking.response.end();
    const { response } = await api.arrival("/held/embeddings", 2);
    response.setHeader("content-type", "application/json").end('{"data":[]}');
    expect(await output).toEqual({ wasUnknown: true, second: { data: [] } });
  });

  it("a cut stream starts again and its output is retracted, unless an effect followed it", async (test) => {
    const { api, sessionOf } = await deployTurn(world, test, async (ctx, { url, post }) => {
      const chunks = [];
      ctx.emit("before");
      const { body } = await fetch(`${url}/held/${ctx.sessionId}`);
      try {
        for await (const chunk of body.pipeThrough(new TextDecoderStream())) {
          chunks.push(chunk);
          if (ctx.sessionId === "acts") await post("/acted");
          ctx.emit("chunk", chunk);
        }
      } catch (error) {
        chunks.push(`${error} ${error.cause.code}`);
      }
      return chunks;
    });
    const [reads, acts] = [sessionOf("reads"), sessionOf("acts")];
    const outputs = Promise.all([reads.run(null), acts.run(null)]);
    for (const id of ["reads", "acts"]) {
      (await api.arrival(`/held/${id}`)).response.write("first");
      await eventsUntil(sessionOf(id), "chunk");
    }
    await loseNode();
    (await api.arrival("/held/reads", 2)).response.end("second");

    expect(await outputs).toEqual([["second"], ["first", "TypeError: terminated ECONNRESET"]]);
    expect([api.at("/held/acts").length, api.at("/acted").length]).toEqual([1, 1]);
    const events = await eventsUntil(reads, "task.completed");
    const own = events.filter(({ type }) => !/^(task|session)\./.test(type));
    expect(own.map(({ type }) => type)).toEqual(["before", "chunk", "output.retracted", "chunk"]);
    const [before, retracted, retraction] = own;
    expect(retraction.data.from).toBeGreaterThan(before.id);
    expect(retraction.data.from).toBeLessThanOrEqual(retracted.id);
    expect(dataOfType(await eventsUntil(acts, "task.completed"), "output.retracted")).toEqual([]);
  });
});
