import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { until } from "../support/fleet.ts";
import { descendantsOf, liveProcesses } from "../support/process-tree.ts";

const COMMAND = resolve("dist/libs/cli/main.js");
const PATIENCE = { timeout: 40_000 };
const dir = mkdtempSync(join(tmpdir(), "dormouse cli é-"));
const running = [];

const AGENT = `import { defineAgent } from "dormouse-agents";
import greeting from "./greeting.ts";
export default defineAgent({
  name: "greeter",
  state: () => ({ turns: 0 }),
  onTask(ctx, input: unknown) {
    if (input === "fail") throw new Error("asked to fail");
    ctx.log.info("heard", input);
    return typeof input === "string" ? \`\${greeting} \${input} \${++ctx.state.turns}\` : { got: input };
  },
});`;

function start(args, { env, stdin = "" } = {}) {
  const child = spawn(process.execPath, [COMMAND, ...args], { cwd: dir, env: { ...process.env, ...env } });
  const run = { child, stdout: "", stderr: "", ended: once(child, "close") };
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => {
      run[name] += text;
    });
  }
  child.stdin.end(stdin);
  running.push(run);
  return run;
}

async function dormouse(args, options) {
  const run = start(args, options);
  const [code] = await run.ended;
  return { code, stdout: run.stdout, stderr: run.stderr };
}

async function startDev(...files) {
  const run = start(["dev", ...files, "--port", "0"]);
  await until(() => run.stdout.includes("ready at") || run.child.exitCode !== null, "dev to start", PATIENCE.timeout);
  expect(run.stdout + run.stderr).toMatch(/ready at http:\/\/127\.0\.0\.1:\d+/);
  return run;
}

/** As many editors do. */
function save(name, text) {
  writeFileSync(join(dir, "draft"), text);
  renameSync(join(dir, "draft"), join(dir, name));
}

const survivorsOf = (pids) => liveProcesses().filter(({ pid }) => pids.includes(pid));

async function listener() {
  const server = createServer((_, response) => response.end());
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close());
  return server.address().port;
}

let dev = null;

beforeAll(async () => {
  save("agent.ts", AGENT);
  save("greeting.ts", 'export default "hello";');
  dev = await startDev("agent.ts");
});

afterAll(async () => {
  for (const { child } of running) child.kill("SIGKILL");
  await Promise.all(running.map(({ ended }) => ended));
  rmSync(dir, { recursive: true, maxRetries: 5 });
});

test("send prints the output and dev the agent's log, with escapes made harmless", async () => {
  const sent = await dormouse(["send", "greeter", "a/é", "\x1b[2J"]);
  expect(sent).toEqual({ code: 0, stdout: "hello \\u001b[2J 1\n", stderr: "" });
  await expect.poll(() => dev.stdout, PATIENCE).toContain("[greeter a/é] heard \\u001b[2J\n");
});

test("send takes JSON from a pipe, and one key gives one task", async () => {
  const args = ["send", "greeter", "b", "--json-input", "--key", "once"];
  const receipt = await dormouse([...args, "--no-wait"], { stdin: "[1]\n" });
  const task = JSON.parse((await dormouse([...args, "--json"], { stdin: "[1]\n" })).stdout);
  expect(task).toMatchObject({ task_id: receipt.stdout.trim(), status: "completed", output: { got: [1] } });
});

test.each([
  [["send", "greeter", "c", "fail"], /asked to fail\n.*agent\.ts:7/],
  [["send", "nobody", "c", "hi"], /^error: .*nobody.*\n$/],
  [["send", "greeter", "c", "hi", "--url", "http://127.0.0.1:1"], /^error: there is no API key for .*\n$/],
  [["deploy", "absent.ts"], /^error: absent\.ts: no such file\n$/],
  [["dev", "--data", "agent.ts"], /^error: cannot use .*agent\.ts as the data folder: .*\n$/],
  [["dev"], /^error: another fleet is running in .*\n$/],
])("%j exits 1 with the cause", async (args, message) => {
  expect(await dormouse(args)).toEqual({ code: 1, stdout: "", stderr: expect.stringMatching(message) });
});

test("deploy adds an agent", async () => {
  save("other.js", 'export default { name: "other", onTask: () => 42 };');
  expect(await dormouse(["deploy", "other.js"])).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^Deployed other/),
  });
  expect((await dormouse(["send", "other", "s", "hi"])).stdout).toBe("42\n");
});

test("status exits 0 for a healthy fleet and 1 for a wrong key", async () => {
  const healthy = { code: 0, stdout: expect.stringMatching(/^Healthy.*pool-manager/s) };
  await expect.poll(() => dormouse(["status"]), PATIENCE).toMatchObject(healthy);
  const refused = { code: 1, stderr: expect.stringMatching(/key/) };
  expect(await dormouse(["status"], { env: { DORMOUSE_API_KEY: "wrong" } })).toMatchObject(refused);
});

test("dev keeps serving through a build error, and redeploys on the next save", async () => {
  save("greeting.ts", "export default (;");
  await expect.poll(() => dev.stderr, PATIENCE).toContain("greeting.ts:1:17");
  expect((await dormouse(["send", "greeter", "d", "you"])).stdout).toBe("hello you 1\n");
  save("greeting.ts", 'export default "welcome";');
  await expect.poll(() => dev.stdout.match(/Deployed greeter/g).length, PATIENCE).toBe(2);
  expect((await dormouse(["send", "greeter", "d", "you"])).stdout).toBe("welcome you 2\n");
});

test("SIGKILL leaves no process and no lock, and a later dev has the sessions and stops on Ctrl-C", async () => {
  await dormouse(["send", "greeter", "e", "you"]);
  const killed = descendantsOf(dev.child.pid);
  expect(killed.length).toBeGreaterThan(7);
  // esbuild pings its parent every second, and outlives one that dies owing an answer.
  dev.child.kill("SIGSTOP");
  await sleep(1200);
  dev.child.kill("SIGKILL");
  await expect.poll(() => survivorsOf(killed), PATIENCE).toEqual([]);
  expect((await dormouse(["status"])).stderr).toMatch(/no fleet is running/);

  dev = await startDev();
  expect((await dormouse(["send", "greeter", "e", "you"])).stdout).toMatch(/ you 2\n$/);
  const stopped = descendantsOf(dev.child.pid);
  dev.child.kill("SIGINT");
  expect(await dev.ended).toEqual([0, null]);
  await expect.poll(() => survivorsOf(stopped), PATIENCE).toEqual([]);
});

test("a port that was asked for and is in use is an error", async () => {
  const refused = await dormouse(["dev", "--data", "second", "--port", String(await listener())]);
  expect(refused).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^error: the gateway did not start: .*in use.*\n$/),
  });
});
