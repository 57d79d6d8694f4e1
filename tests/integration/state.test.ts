import { Redis } from "ioredis";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { startFleet } from "../support/fleet.ts";
import { merged, redisBytesOf } from "../support/long-conversation.ts";
import { deployTurn } from "../support/turns.ts";

let world: Awaited<ReturnType<typeof startFleet>>;
beforeAll(async () => {
  world = await startFleet();
});
afterAll(() => world?.stop());

describe.concurrent("state", () => {
  it("reads the same with and without hibernation", async (test) => {
    const { sessionOf } = await deployTurn(world, test, (ctx, { input }) => {
      const { state } = ctx;
      const before = require("node:util").inspect(state, { depth: null, breakLength: Infinity, compact: true });
      const shared = { count: 0 };
      const changes = [
        () => Object.assign(state, { z: shared, a: shared, at: new Date(5), big: 2n ** 70n, none: undefined }),
        () => Object.assign(state, { map: new Map([[1, new Set("ba")]]), odd: [NaN, -0, "\ud800"] }),
        () => Object.assign(state, { bytes: [Buffer.from("x"), new Float32Array([0.5])] }),
        () => Object.defineProperty(state, "hidden", { value: () => {} }),
        () => state.z.count++,
        () => delete state.at && Object.assign(state, { at: new Date(6) }),
        () => state.map.get(1).delete("b") && state.map.get(1).add("b"),
      ];
      changes[input]?.();
      return before;
    });
    const [awake, sleepy] = [sessionOf("awake"), sessionOf("sleepy")];
    for (let turn = 0; turn < 8; turn++) {
      expect(await sleepy.run(turn)).toBe(await awake.run(turn));
      await sleepy.hibernate();
    }
    expect(await sleepy.run(8)).toBe(
      "{ z: { count: 1 }, a: { count: 0 }, big: 1180591620717411303424n, none: undefined, " +
        "map: Map(1) { 1 => Set(2) { 'a', 'b' } }, odd: [ NaN, -0, '\\ud800' ], " +
        "bytes: [ <Buffer 78>, Float32Array(1) [ 0.5 ] ], at: 1970-01-01T00:00:00.006Z }",
    );
  });

  it("fails the turn before its next request if it cannot be stored, naming the path", async (test) => {
    const { api, session } = await deployTurn(world, test, async (ctx, { input, post }) => {
      ctx.state.turns = (ctx.state.turns ?? 0) + 1;
      const values = { instance: new (class Cart {})(), function: () => {}, cycle: ctx.state };
      ctx.state.list = [{ item: values[input.kind] }];
      if (input.posts) await post("/order").catch(() => post("/order"));
    });
    await session.run({});
    const problems = { instance: "an instance of Cart", function: "a function", cycle: "a cycle back to state" };
    for (const [kind, problem] of Object.entries(problems)) {
      const message = `state.list[0].item is ${problem}, which cannot be stored`;
      for (const posts of [true, false])
        expect((await session.sendAndWait({ kind, posts })).error).toMatchObject({ code: "invalid_value", message });
    }
    expect(api.arrivals).toEqual([]);
    await session.run({});
    expect((await session.get()).state.turns).toBe(2);
  });

  it("is changed once by a turn that is replayed", async (test) => {
    const { api, session, killSandbox } = await deployTurn(world, test, async (ctx, { input, get }) => {
      ctx.state.paths = [...(ctx.state.paths ?? []), input];
      await get(input);
    });
    await session.run("/first");
    const output = session.run("/held");
    const { response } = await api.arrival("/held");
    await killSandbox();
    response.end();
    await output;
    expect((await session.get()).state).toEqual({ paths: ["/first", "/held"] });
  });

  it("takes storage in proportion to 1,000 turns, and wakes from a snapshot", async (test) => {
    const { name, session } = await deployTurn(world, test, (ctx, { input }) => {
      ctx.state.messages ??= [];
      if (input === "read") return ctx.state.messages.map(({ turn }) => turn);
      // Random text, so that compression hides nothing.
      const text = require("node:crypto").randomBytes(150).toString("base64");
      return ctx.state.messages.push({ turn: ctx.state.messages.length, text });
    });
    const redis = new Redis(world.fleet.redis.url);
    test.onTestFinished(() => redis.disconnect());
    const keysOf = (kind) => redis.keys(`*${kind}:default.${name}.*`);
    const bytesAfter500More = async () => {
      for (let batch = 0; batch < 10; batch++) await Promise.all(Array.from({ length: 50 }, () => session.run("add")));
      await session.hibernate();
      await merged(redis, name);
      return (await redisBytesOf(redis, name)).kept;
    };
    const half = await bytesAfter500More();
    const whole = await bytesAfter500More();
    // Storing the whole state each turn would take 110 MB, and four times as much for twice the turns.
    expect(whole).toBeLessThan(2_000_000);
    expect(whole / half).toBeLessThan(3);

    // Without the records that the snapshot covers, only the snapshot can give the first messages.
    const [[meta], [segments]] = await Promise.all([keysOf("session"), keysOf("segments")]);
    expect(await redis.zremrangebyscore(segments, 0, await redis.hget(meta, "snapshotAt"))).toBeGreaterThan(0);
    expect(await session.run("read")).toEqual([...Array(1000).keys()]);
  });
});
