import { afterAll, beforeAll, expect, test } from "vitest";
import { startFleet, until } from "../support/fleet.ts";
import { deployTurn } from "../support/turns.ts";
import { crashFleet, endOf, sendToSleep } from "../support/waiting.ts";

let world: Awaited<ReturnType<typeof startFleet>>;
beforeAll(async () => {
  world = await startFleet({ counts: { monitor: 0 }, env: { DORMOUSE_LIMITS_SCHEDULES: "5" } });
});
afterAll(() => world?.stop());

const namesOf = async (session) => (await session.get()).schedules.map(({ name }) => name);

test.concurrent("schedules wake their session once each; a name replaces, and unschedule removes", async (context) => {
  const { session } = await deployTurn(world, context, (ctx, { input }) => {
    ctx.state.seen = [...(ctx.state.seen ?? []), input.slice(0, 10)];
    ctx.hibernate();
    if (input !== "start") return;
    ctx.schedule("duration", "1h", "replaced");
    ctx.schedule("removed", "1h", "removed");
    ctx.schedule("date", new Date(Date.now() + 500), "date");
    ctx.schedule("duration", "1s", "duration".padEnd(1_500_000, "."));
    ctx.schedule("yearly", { cron: "0 0 29 2 *", timezone: "Asia/Tokyo" }, "yearly");
    ctx.unschedule("removed");
  });
  await session.run("start");
  await until(async () => (await session.get()).state.seen.length >= 3);
  expect(await session.get()).toMatchObject({
    state: { seen: ["start", "date", "duration.."] },
    schedules: [{ name: "yearly", cron: "0 0 29 2 *", next_run_at: expect.stringContaining("-02-28T15:00:00") }],
  });
});

test.concurrent("a bad schedule, or one too many, fails with its cause", async (context) => {
  const { session } = await deployTurn(world, context, async (ctx, { input }) => {
    for (const [index, when] of input.entries()) ctx.schedule(`s${index}`, when);
    await ctx.sleep(0);
  });
  const messageFor = async (...whens) => (await session.sendAndWait(whens)).error.message;
  expect(await messageFor("soon")).toContain('"soon" is not a duration');
  expect(await messageFor("61 * * * *")).toContain('the cron "61 * * * *" is not valid');
  expect(await messageFor({ cron: "@daily", timezone: "Mars/Olympus" })).toContain("Mars/Olympus");
  expect(await messageFor(...Array(6).fill("1d"))).toContain("limits.schedules (5)");
  expect(await namesOf(session)).toHaveLength(5);
});

test.concurrent("a declared cron runs, and follows the deploys that change and remove it", async () => {
  const deploy = (cron) =>
    world.deploy(
      `export default { name: "clock", cron: ${JSON.stringify(cron)}, onTask(ctx, input) { ctx.state.last = input; } };`,
    );
  const session = world.client.agent("clock").session("cron-tick");
  await deploy({ tick: { cron: "0 0 29 2 *", input: "rare" } });
  expect(await namesOf(session)).toEqual(["tick"]);
  await deploy({ tick: { cron: "* * * * * *", input: "often" } });
  await until(async () => (await session.get()).state?.last === "often");
  await deploy({});
  await until(async () => (await namesOf(session)).length === 0, "the cron to be dropped");
});

test("a recurring schedule does not die with a restart, nor does a wait", async (context) => {
  const { session, sessionOf, api } = await deployTurn(world, context, async (ctx, { input, get }) => {
    if (input === "wait") return (await ctx.waitFor("go")).data;
    if (input === "start") ctx.schedule("tick", "* * * * * *", "tick");
    else await get(`/tick?${ctx.taskId}`);
    ctx.hibernate();
  });
  const waiter = await sendToSleep(world, sessionOf("waiter"), "wait");
  await session.run("start");
  const runs = () => new Set(api.arrivals.map(({ path }) => path)).size;
  await until(() => runs() > 0);

  await crashFleet(world);
  const before = runs();
  await until(() => runs() >= before + 2, "two more runs");
  await sessionOf("waiter").signal("go", "kept");
  expect((await endOf(world, waiter)).output).toBe("kept");
});
