import { Redis } from "ioredis";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { startFleet } from "../support/fleet.ts";
import { dataOfType, deployTurn, eventsUntil } from "../support/turns.ts";

let world;
beforeAll(async () => {
  world = await startFleet();
});
afterAll(() => world?.stop());

const resultOf = ({ task_id }) => world.client.task(task_id, { wait: "50s" });

/** Each word goes into the state and into a file of its own. Words that start with `@` or `?` mark or wait. */
async function scribe(ctx, { input }) {
  ctx.state.words ??= [];
  for (const word of input) {
    if (word.startsWith("@")) ctx.checkpoint(word.slice(1));
    else if (word.startsWith("?")) await ctx.waitFor(word.slice(1));
    else await ctx.files.write(word, word.repeat(3)).then(() => ctx.state.words.push(word));
  }
  const files = await Promise.all((await ctx.files.list()).map(({ path }) => ctx.files.read(path)));
  return `${ctx.state.words.join("")} ${files.join("")}`;
}

describe.concurrent("forks and rewinds", () => {
  test("a rewind brings back state and files together, and can itself be undone", async (test) => {
    const { session } = await deployTurn(world, test, scribe);
    const first = await session.sendAndWait(["a"]);
    const second = await session.sendAndWait(["b", "@half", "c"]);
    await session.rewind({ task: first.task_id });
    expect(await session.run(["d"])).toBe("ad aaaddd");
    await session.rewind({ checkpoint: "half" });
    await session.hibernate();
    expect(await session.run([])).toBe("ab aaabbb");
    await session.rewind({ task: second.task_id });
    expect(await session.run([])).toBe("abc aaabbbccc");
    await session.rewind({ beforeTask: first.task_id });
    expect(await session.run(["e"])).toBe("e eee");
    const events = await eventsUntil(session, "session.rewound");
    const ended = events.find(({ type }) => type === "task.completed");
    expect(dataOfType(events, "session.rewound")).toEqual([{ event_id: ended.id }]);
  });

  test("a rewind queues behind a waiting turn, and a repeat of it changes nothing", async (test) => {
    const { name, session } = await deployTurn(world, test, scribe);
    const { task_id } = await session.sendAndWait(["a"]);
    const waiting = await session.send(["b", "?go"]);
    const rewind = () =>
      world.request("POST", `/v1/agents/${name}/sessions/main/rewind?wait=0s`, { task_id }, { "idempotency-key": "k" });
    expect((await rewind()).status).toBe(202);
    await session.signal("go");
    expect((await resultOf(waiting)).output).toBe("ab aaabbb");
    expect(await session.run(["c"])).toBe("ac aaaccc");
    await rewind();
    expect(await session.run([])).toBe("ac aaaccc");
  });

  test("a fork goes its own way, and outlives its parent", async (test) => {
    const { session, sessionOf } = await deployTurn(world, test, scribe);
    await session.send(["a", "@one", "b", "@one", "c"]);
    const present = await session.fork({ idempotencyKey: "k" });
    await session.fork({ checkpoint: "one", sessionId: "past" });
    expect(await session.run(["d"])).toBe("abcd aaabbbcccddd");
    await session.delete();
    expect(await session.fork({ idempotencyKey: "k" })).toBe(present);
    expect(await sessionOf(present).run(["e"])).toBe("abce aaabbbccceee");
    expect(await sessionOf("past").run([])).toBe("ab aaabbb");
  });

  test("a session that is waiting can be forked at a point, and not as it is", async (test) => {
    const { name, session, sessionOf } = await deployTurn(world, test, scribe);
    await session.run(["a"]);
    const { task_id } = await session.send(["b", "?never"]);
    await eventsUntil(session, "task.waiting");
    const refusal = await world.request("POST", `/v1/agents/${name}/sessions/main/fork?wait=0s`);
    expect(refusal.body.code).toBe("session_busy");
    expect(await sessionOf(await session.fork({ beforeTask: task_id })).run([])).toBe("a aaa");
  });

  test("a point far behind the snapshot is found", async (test) => {
    const { session, sessionOf } = await deployTurn(world, test, (ctx, { input }) => {
      ctx.state.turn = input;
      ctx.state.bulk = require("node:crypto").randomBytes(200_000);
    });
    const tasks = [];
    for (let turn = 0; turn < 30; turn++) tasks.push(await session.sendAndWait(turn));
    const fork = sessionOf(await session.fork({ task: tasks[27].task_id }));
    expect((await fork.get()).state.turn).toBe(27);
  });

  test("refusals name their cause and change nothing", async (test) => {
    const { session, sessionOf } = await deployTurn(world, test, scribe);
    await session.run(["a"]);
    const other = await sessionOf("other").sendAndWait(["b"]);
    await expect(session.rewind({})).rejects.toThrow(/one of task_id/);
    await expect(session.rewind({ checkpoint: "nowhere" })).rejects.toThrow(/no checkpoint "nowhere"/);
    await expect(session.rewind({ task: other.task_id })).rejects.toThrow(/another session's/);
    await expect(session.fork({ sessionId: "other" })).rejects.toMatchObject({ code: "already_exists" });
    await expect(session.fork({ sessionId: "main" })).rejects.toMatchObject({ code: "already_exists" });
    await expect(sessionOf("nobody").fork()).rejects.toMatchObject({ code: "not_found" });
    expect([await session.run([]), await sessionOf("other").run([])]).toEqual(["a aaa", "b bbb"]);
  });
});

describe.concurrent("a state's version", () => {
  const deploy = (name, settings) =>
    world.deploy(`export default {
      name: "${name}",
      state: () => ({ names: [] }),
      async onTask(ctx, input) {
        if (input === "wait") await ctx.waitFor("approval");
        ctx.state.names.push(input);
        return ctx.state.names.join();
      },
      ${settings}
    };`);
  const SECOND = `stateVersion: 2, state: () => ({ people: [] }),
    onTask: (ctx, name) => ctx.state.people.push({ name }) && ctx.state.people.map(({ name }) => name).join(" "),`;
  const MIGRATE = "migrate: ({ names }) => ({ people: names.map((name) => ({ name })) }),";

  test("a turn that waits for approval keeps its code through two deploys, and the next one migrates", async () => {
    await deploy("approver", "");
    const session = world.client.agent("approver").session("main");
    const first = await session.sendAndWait("a");
    const waiting = await session.send("wait");
    await eventsUntil(session, "session.hibernated");
    await deploy("approver", "onTask: () => 'in between',");
    await deploy("approver", SECOND + MIGRATE);
    await session.signal("approval");
    expect((await resultOf(waiting)).output).toBe("a,wait");
    expect(await session.run("b")).toBe("a wait b");
    await session.hibernate();
    expect(await session.run("c")).toBe("a wait b c");
    expect((await session.get()).state_version).toBe(2);
    await session.rewind({ task: first.task_id });
    expect(await session.run("d")).toBe("a d");
    expect(await world.client.agent("approver").session("new").run("e")).toBe("e");
  });

  test("a missing or failing migration, or older code, leaves the state as it is", async () => {
    await deploy("careful", "");
    const session = world.client.agent("careful").session("main");
    const errorWith = async (settings) => (await deploy("careful", settings)) && (await session.sendAndWait("x")).error;
    await session.run("a");
    expect(await errorWith(SECOND)).toMatchObject({
      code: "migration_failed",
      message: expect.stringMatching(/no `migrate`/),
    });
    const broken = await errorWith(`${SECOND} migrate(old) { old.names.pop(); throw new Error("oops"); },`);
    expect(broken.message).toMatch(/as it was: oops/);
    expect((await errorWith(`${SECOND} migrate() {},`)).message).toMatch(/returned nothing/);
    expect((await errorWith(`${SECOND} migrate: () => ({ people: [], f() {} }),`)).code).toBe("invalid_value");
    expect(await session.get()).toMatchObject({ state: { names: ["a"] }, state_version: 1 });
    expect(await errorWith(`${SECOND} migrate: "afresh",`)).toBeUndefined();
    expect((await errorWith('migrate: "afresh",')).message).toMatch(/older code cannot read it/);
    expect((await session.get()).state).toEqual({ people: [{ name: "x" }] });
  });
});

test("a session that cannot be read becomes faulty, keeps its data and its tasks, and resumes on a retry", async (test) => {
  const { name, session } = await deployTurn(world, test, scribe);
  const redis = new Redis(world.fleet.redis.url);
  test.onTestFinished(() => redis.disconnect());
  await session.run(["a"]);
  const waiting = await session.send(["?go"]);
  await eventsUntil(session, "session.hibernated");
  const [key] = await redis.keys(`*:session:default.${name}.*`);
  const snapshot = key.replace(":session:", ":snapshot:");
  await redis.multi().hset(snapshot, "data", "\x09from a newer release").hset(key, "snapshotAt", 1).exec();

  await expect(session.signal("go")).rejects.toMatchObject({
    code: "session_faulty",
    message: expect.stringMatching(/format 9/),
  });
  await expect(session.send(["b"])).rejects.toThrow(/dormouse retry/);
  const failures = world.logs.filter(({ message }) => message.startsWith("could not wake a session"));
  expect(failures.map(({ fields }) => fields.failures)).toEqual([0, 1, 2, 3]);
  expect(await session.get()).toMatchObject({ status: "faulty", unfinished_tasks: 1, state: null });
  await expect(session.retry()).rejects.toThrow(/still cannot be read/);

  await redis.multi().del(snapshot).hdel(key, "snapshotAt").exec();
  expect((await session.retry()).status).not.toBe("faulty");
  await session.signal("go");
  expect((await resultOf(waiting)).output).toBe("a aaa");
});
