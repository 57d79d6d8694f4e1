import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startFleet, until } from "../support/fleet.ts";
import { isRunning, markSandbox, untilCounts } from "../support/pools.ts";
import { deployTurn } from "../support/turns.ts";

const MAX_TOTAL = 4;
const OWN = { isolation: "session" };

let world;
beforeAll(async () => {
  world = await startFleet({ env: { DORMOUSE_SANDBOX_MIN_IDLE: "1", DORMOUSE_SANDBOX_MAX_TOTAL: String(MAX_TOTAL) } });
});
afterAll(() => world?.stop());

test("each session has a sandbox of its own, and gets it back also after a pause and a hibernation", async (test) => {
  const { sessionOf } = await deployTurn(world, test, markSandbox, OWN);
  const [a, b] = [sessionOf("a"), sessionOf("b")];
  const marks = [await a.run(null), await b.run(null)];
  expect(marks[0]).not.toBe(marks[1]);
  expect(await a.run(null)).toBe(marks[0]);
  await b.hibernate();
  await untilCounts(world, { parked_sandboxes: 2, used_sandboxes: 0 });
  // Past the time after which a parked sandbox is paused.
  await sleep(1500);
  expect([await a.run(null), await b.run(null)]).toEqual(marks);
});

test("a session that is deleted and made again does not get the old one's sandbox", async (test) => {
  const { session } = await deployTurn(world, test, markSandbox, OWN);
  const mark = await session.run(null);
  await session.delete();
  expect(await session.run(null)).not.toBe(mark);
});

test("more sessions than there may be sandboxes take turns, and share none", async (test) => {
  const turn = `async (ctx, { get }) => (await get("/held"), (${markSandbox})(ctx))`;
  const { name, api, sessionOf } = await deployTurn(world, test, { toString: () => turn }, OWN);
  const count = 2 * MAX_TOTAL + 1;
  const marks = Promise.all(Array.from({ length: count }, (_, index) => sessionOf(`s${index}`).run(null)));
  await api.arrival("/held", MAX_TOTAL);
  await untilCounts(world, { used_sandboxes: MAX_TOTAL, waiting_for_sandboxes: count - MAX_TOTAL });
  for (let nth = 1; nth <= count; nth++) {
    const { response } = await api.arrival("/held", nth);
    expect(world.sandboxPids(name).filter(isRunning).length).toBeLessThanOrEqual(MAX_TOTAL);
    response.end();
  }
  expect(new Set(await marks).size).toBe(count);
});

test("the kill of a session's sandbox, in a turn or parked, repeats nothing and leaves its neighbour alone", async (test) => {
  const turn = `async (ctx, { input, post }) => {
    ctx.state.turns = (ctx.state.turns ?? 0) + 1;
    if (input) await post(input);
    return [ctx.state.turns, await (${markSandbox})(ctx)];
  }`;
  const { name, api, session, sessionOf, killSandbox } = await deployTurn(world, test, { toString: () => turn }, OWN);
  const [, neighbours] = await sessionOf("neighbour").run(null);
  const [, first] = await session.run(null);

  const running = session.run("/held");
  const { response } = await api.arrival("/held");
  await killSandbox();
  response.end();
  const [turns, second] = await running;
  expect([turns, second === first, api.at("/held").length]).toEqual([2, false, 1]);

  const parked = world.sandboxPids(name).at(-1);
  process.kill(parked, "SIGKILL");
  await until(() => !isRunning(parked));
  expect(await session.run(null)).toEqual([3, expect.not.stringContaining(second)]);
  expect(await sessionOf("neighbour").run(null)).toEqual([2, neighbours]);
});

test("a deploy ends the sandboxes of the version before", async (test) => {
  const { name, session, deploy } = await deployTurn(world, test, markSandbox, OWN);
  await session.run(null);
  const [old] = world.sandboxPids(name);
  await deploy(() => "new");
  await until(() => !isRunning(old), "the end of the old version's sandbox");
  expect(await session.run(null)).toBe("new");
});
