import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { startFleet } from "../support/fleet.ts";
import { deployTurn } from "../support/turns.ts";

const MISBEHAVING = join(import.meta.dirname, "agents/misbehaving.ts");
const MAX_SANDBOXES = 12;

let world: Awaited<ReturnType<typeof startFleet>>;
beforeAll(async () => {
  const env = {
    DORMOUSE_SANDBOX_MEMORY_BYTES: "192MiB",
    DORMOUSE_SANDBOX_MAX_TOTAL: String(MAX_SANDBOXES),
    DORMOUSE_LIMITS_VALUE_BYTES: "1MiB",
    DORMOUSE_LIMITS_STATE_BYTES: "2MiB",
    DORMOUSE_LIMITS_TURN_BYTES: "4MiB",
    DORMOUSE_LIMITS_TURN_EFFECTS: "50",
  };
  world = await startFleet({ env });
});
afterAll(() => world?.stop());

describe.concurrent("a bad agent", () => {
  it.for([
    [
      "never loads",
      "for (;;) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0);\nexport default {};",
      /top-level code did not finish/,
    ],
    ["does not build", "const a = 1;\nconst = 2;", /agent-\d+\.ts:2:7: Expected identifier/],
    ["imports a missing package", 'import "no-such-package";\nexport default {};', /"no-such-package": is the package/],
    ["has no default export", "export const agent = {};", /no default export/],
    ["exports something else", "export default 7;", /the file has no agent/],
    ["has a typo", 'export default { name: "a", egres: [], onTask() {} };', /egres/],
    ["has no handler", 'export default { name: "a" };', /agent\.onTask: expected a function/],
    ["has a bad rule", 'export default { name: "a", egress: ["https://a.test"], onTask() {} };', /egress entry "https/],
    ["throws as it loads", '\nthrow new Error("no key");\nexport default {};', /no key\n.*agent-\d+\.ts:2:7/],
  ])("is refused at deploy if it %s", async ([, source, message]) => {
    await expect(world.deploy(source)).rejects.toMatchObject({
      code: "invalid_agent",
      message: expect.stringMatching(message),
    });
  });

  it("is told its file and line, also in a path with spaces", async () => {
    const folder = join(world.folder, "my agents");
    await mkdir(join(folder, "the tools"), { recursive: true });
    await writeFile(
      join(folder, "the tools/żółw 100%.ts"),
      "type A = 1;\nexport function use(a: A) {\n  throw new Error();\n}",
    );
    const source =
      'import { use } from "./the tools/żółw 100%.ts";\nexport default { name: "spaces", onTask: () => use(1) };';
    await writeFile(join(folder, "my agent.ts"), source);
    await world.deployFile(join(folder, "my agent.ts"));
    const { error } = await world.client.agent("spaces").session("main").sendAndWait(null);
    expect(error.stack).toMatch(/^Error\n +at use \(the tools\/żółw 100%\.ts:3:9\)\n +at .*\(my agent\.ts:2:48\)$/);
  });

  const BLOCKED = { limits: { blockedTime: "2s" } };
  it.for([
    ["throws", "agent_error", "out of range", "at its line"],
    ["throwsInTimer", "agent_error", "from a timer", "at its line"],
    ["throwsInTick", "agent_error", "from a tick", "at its line"],
    ["throwsInMicrotask", "agent_error", "from a microtask", "at its line"],
    ["throwsInStep", "agent_error", "JSON", "at its line"],
    ["failsToFetch", "agent_error", "fetch failed: other side closed", "at its line"],
    ["rejectsUnhandled", "agent_error", "nobody caught it", "at its line"],
    ["exits", "agent_error", "process.exit(3)", "at its line"],
    ["recurses", "agent_error", "Maximum call stack size", "at its line"],
    ["loops", "limit_exceeded", "limits.blockedTime (2000 ms)", "at its line", BLOCKED],
    ["loopsInMicrotasks", "limit_exceeded", "limits.blockedTime (2000 ms)", "at its line", BLOCKED],
    ["fillsHeap", "limit_exceeded", "sandbox.memoryBytes", "at its line"],
    ["fillsBuffers", "limit_exceeded", "sandbox.memoryBytes", "at its line"],
    ["writesGarbage", "sandbox_crashed", "broke the protocol"],
    ["writesHalfAFrame", "limit_exceeded", "limits.blockedTime (2000 ms)", undefined, BLOCKED],
    ["makesManyEffects", "limit_exceeded", "limits.turnEffects (50)", "at its line"],
    ["emitsTooMuch", "limit_exceeded", "limits.turnBytes (4194304)"],
    ["returnsTooMuch", "limit_exceeded", "output (2000002 bytes) is over the limit limits.valueBytes (1048576)"],
    ["returnsAFunction", "invalid_value", "output.callback is a function"],
    ["keepsTooMuch", "limit_exceeded", "limits.stateBytes (2097152)"],
  ])("that %s fails its own task and no other", async ([fault, code, message, isPlaced, settings], test) => {
    const { api, session, sessionOf } = await deployTurn(world, test, MISBEHAVING, settings);
    api.server.on("request", ({ url, socket }) => url === "/held/reset" && socket.end());
    expect(await session.run({})).toBe(1);
    const neighbour = sessionOf("neighbour").run({ url: `${api.url}/held` });
    const { response } = await api.arrival("/held");

    const { error } = await session.sendAndWait({ fault, url: api.url });
    response.end();
    expect(error).toMatchObject({ code, message: expect.stringContaining(message) });
    const line = (await readFile(MISBEHAVING, "utf8")).split("\n").findIndex((text) => text.includes(` ${fault}:`)) + 1;
    if (isPlaced) expect(error.stack).toContain(`misbehaving.ts:${line}:`);
    expect(await neighbour).toBe(1);
    expect(api.at("/held")).toHaveLength(1);
    expect(await session.run({})).toBe(2);
  });

  it("that runs past its turnTime fails, and keeps its changes", async (test) => {
    const onTask = async (ctx, { input, sleep }) => {
      ctx.state.turns = (ctx.state.turns ?? 0) + 1;
      while (input === "loop") await sleep(20);
      return ctx.state.turns;
    };
    const { session } = await deployTurn(world, test, onTask, { limits: { turnTime: "2s" } });
    const message = "the turn ran for longer than the agent's limits.turnTime (2000 ms)";
    expect((await session.sendAndWait("loop")).error).toMatchObject({ code: "limit_exceeded", message });
    expect(await session.run("count")).toBe(2);
  });
});

it("serves more agents at once than a node has sandboxes", async (test) => {
  const deploys = Array.from({ length: MAX_SANDBOXES + 2 }, () => deployTurn(world, test, (_, { get }) => get("/a")));
  const agents = await Promise.all(deploys);
  expect(await Promise.all(agents.map(({ session }) => session.run(null)))).toEqual(agents.map(() => "/a 1"));
});
