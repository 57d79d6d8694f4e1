import { afterAll, beforeAll, expect, it } from "vitest";
import { checkReplay } from "./check-replay.ts";
import { worldOf } from "./test-agents.ts";

const now = "2030-01-01T00:00:00Z";
const cleanUps = [];
let world;

const COMMANDS = {
  async upper({ files, stdin, env, cwd }) {
    await files.write("upper.txt", (await files.read("in.txt")).toUpperCase());
    return { exitCode: 3, stdout: `${stdin} ${env.A}${env.B} ${cwd}` };
  },
  async slow({ files, print }) {
    await files.write("half.txt", "half");
    print("begun");
    await world.clock.sleep("1h");
    return {};
  },
  async server({ files, print }) {
    print("listening");
    for (let beats = 1; ; beats++) {
      await world.clock.sleep("1m");
      await files.write("beats", String(beats));
    }
  },
  broken: () => Promise.reject(new Error("no such luck")),
};

// One agent for all, since a process costs more than a test: each task is the body of its turn.
beforeAll(async () => {
  const file = { onTestFinished: (cleanUp) => cleanUps.push(cleanUp) };
  world = await worldOf(file, (ctx, body) => new Function(`return ${body}`)()(ctx), {
    now,
    exec: (command) => COMMANDS[command.command](command),
    settings: { calls: ["tested"], codeSandbox: { env: { A: "a" }, limits: { disk: 2_000_000 } } },
  });
});
afterAll(() => Promise.all(cleanUps.map((cleanUp) => cleanUp())));

const run = (id, turn) => world.session(id).run(String(turn));

it("keeps uploads and a turn's files through hibernation, at virtual times and within the limits", async () => {
  const { files } = world.session("files");
  const bytes = new Uint8Array(600_000).map((_, index) => index % 251);
  await files.write("in/é.bin", bytes);
  const uploadedAt = world.clock.now();
  const seen = await run("files", async (ctx) => {
    await ctx.sleep("1d");
    await ctx.files.write("out.bin", await ctx.files.readBytes("in/é.bin", { offset: 1 }), { mode: 0o600 });
    const refused = await ctx.files.write("big", new Uint8Array(1e6)).catch(({ code }) => code);
    return [(await ctx.files.stat("in/é.bin")).modified, refused];
  });
  expect(seen).toEqual([uploadedAt, "limit_exceeded"]);
  expect(Buffer.compare(await files.readBytes("out.bin"), bytes.subarray(1))).toBe(0);
  await files.remove("in");
  expect(await files.list()).toEqual([
    { path: "out.bin", kind: "file", size: 599_999, mode: 0o600, modified: world.clock.now() },
  ]);
  await expect(files.read("../out.bin")).rejects.toThrow("leads outside the workspace");
});

it("puts an upload in only after the turn ahead of it", async () => {
  const session = world.session("queued");
  await session.send(String((ctx) => ctx.waitFor("go").then(() => ctx.files.write("late", ""))));
  await session.files.write("next", "1");
  await session.files.remove("late");
  expect(await session.files.list()).toEqual([]);
  await session.signal("go");
  expect((await session.files.list()).map(({ path }) => path)).toEqual(["next"]);
});

it("grants the named files and no others, and fails a task whose files cannot go in", async () => {
  await world.session("blocked").files.write("data", "a file");
  const outputs = await run("giver", async (ctx) => {
    await Promise.all([ctx.files.write("data/a", "granted"), ctx.files.write("private", "kept")]);
    const call = (session) => ctx.call("tested", '(ctx) => ctx.files.read("data/a")', { session, files: ["data"] });
    return [await call("taker"), await call("blocked").catch(({ message }) => message)];
  });
  expect(outputs).toEqual(["granted", expect.stringContaining("is a file already")]);
  expect(await world.session("taker").files.stat("private")).toBeUndefined();
});

it("gives a command to the handler, and stores its files and overlong output with its result", async () => {
  const { files } = world.session("exec");
  await files.write("in.txt", "quiet");
  const result = await run("exec", (ctx) =>
    ctx.exec("upper", { stdin: "in", env: { B: "b" }, cwd: "x", maxOutput: 5 }),
  );
  expect(result).toMatchObject({ exitCode: 3, stdout: "in ab", stderr: "" });
  expect(await files.read(result.artifacts.stdout)).toBe("in ab /workspace/x");
  expect(await files.read("upper.txt")).toBe("QUIET");
});

it("undoes a command that times out by the virtual clock, is aborted, or whose handler throws", async () => {
  const endings = await run("cut", async (ctx) => {
    const start = Date.now();
    const endings = [];
    const note = ({ code, name, output }) => endings.push([output ? code : name, Date.now() - start, output?.stdout]);
    await ctx.exec("slow", { timeout: "5s", onOutput: (text) => endings.push([text, Date.now() - start]) }).catch(note);
    await ctx.exec("slow").catch(note);
    await ctx.exec("slow", { signal: AbortSignal.timeout(1000) }).catch(note);
    await ctx.exec("broken").catch(note);
    await ctx.sleep("2h");
    return endings;
  });
  expect(endings).toEqual([
    ["begun", 0],
    ["timed_out", 5000, "begun"],
    ["timed_out", 605_000, "begun"],
    ["TimeoutError", 606_000, undefined],
    ["sandbox_crashed", 606_000, ""],
  ]);
  expect(await world.session("cut").files.list()).toEqual([]);
});

it("runs background processes until they end, are stopped or hibernate, and restarts those that ask", async () => {
  const { files } = world.session("spawn");
  const first = await run("spawn", async (ctx) => {
    await ctx.spawn("server", { name: "kept", restart: true });
    await ctx.spawn("slow", { name: "lost" });
    const broken = await ctx.spawn("broken");
    await ctx.sleep("210s");
    ctx.hibernate();
    return [await ctx.process("kept").logs(), await broken.logs()];
  });
  expect(first).toEqual([
    { status: "running", stdout: "listening", stderr: "" },
    { status: "exited", exitCode: 1, stdout: "", stderr: "no such luck" },
  ]);
  await world.clock.advance("1h");
  expect(await files.read("beats")).toBe("3");
  const second = await run("spawn", async (ctx) => {
    await ctx.sleep("90s");
    await ctx.process("kept").stop();
    return ctx.process("lost").logs();
  });
  await world.clock.advance("1h");
  expect([second.status, await files.read("beats")]).toEqual(["gone", "1"]);
});

it("runs no command without a handler", async (test) => {
  const session = (await worldOf(test, (ctx, how) => ctx[how]("true"))).session();
  for (const how of ["exec", "spawn"])
    await expect(session.run(how)).rejects.toThrow('nothing runs the command "true": give testAgent an `exec` handler');
});

it("passes the replay check for a turn with files, commands, processes and a grant", async () => {
  const turn = async (ctx) => {
    await ctx.files.write("in.txt", `at ${Math.random()}`);
    await ctx.exec("upper");
    await ctx.spawn("server");
    await ctx.sleep("90s");
    return ctx.call("tested", '(ctx) => ctx.files.read("upper.txt")', { files: ["upper.txt"] });
  };
  const { task, cuts } = await checkReplay(world.session("replayed"), String(turn));
  expect(task.output).toMatch(/^AT 0/);
  expect(cuts.filter(({ outcome }) => outcome !== "same")).toEqual([]);
  expect(cuts.map(({ record }) => record)).toEqual(expect.arrayContaining(["requested: ctx.exec", "filed"]));
});

it("fails the replay check when a file comes out otherwise", async () => {
  const check = checkReplay(world.session("faulty"), '(ctx) => ctx.files.write("pid", String(process.pid))');
  await expect(check).rejects.toThrow(/adds ctx.files.write .*; the file 'pid' is not as in the first run/);
});
