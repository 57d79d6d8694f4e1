/** The package as a user gets it: installed in an empty folder, with nothing of this checkout in reach. */

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { chmod, copyFile, mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { until } from "../support/fleet.ts";
import { installNode24 } from "../support/node-24.ts";

const REPOSITORY = resolve(import.meta.dirname, "../..");
const NOBODY = 65534;
/** A new user's first start may have to download the servers. */
const START_TIMEOUT_MS = 180_000;

const CLIENT_SCRIPT = `import { Client } from "dormouse-agents/client";
const [url, apiKey] = process.argv.slice(2);
console.log(await new Client({ url, apiKey }).agent("counter").session("first").run("again"));`;

const AGENT_TEST = `import { equal } from "node:assert";
import { test } from "node:test";
import { checkReplay, testAgent } from "dormouse-agents/testing";
test("it counts", async (t) => {
  const world = await testAgent("./my-agent.ts");
  t.after(world.close);
  const { task } = await checkReplay(world.session("first"), "hello");
  equal(task.output, "Message 1 of session first: hello");
});`;

const run = async (command, args, options) => (await promisify(execFile)(command, args, options)).stdout.trim();

// What `npm run` adds would point a nested npm, and the shell, back at this checkout.
const path = process.env.PATH.split(delimiter).filter((dir) => !dir.endsWith("node_modules/.bin"));
const inherited = Object.entries(process.env).filter(([name]) => !/^npm_(package|config_local_prefix)/.test(name));
const shell = { ...Object.fromEntries(inherited), PATH: path.join(delimiter), DORMOUSE_API_KEY: "key-for-this-test" };

let scratch = "";
let tarball = "";

beforeAll(async () => {
  scratch = await mkdtemp(join(tmpdir(), "dormouse-package-"));
  await chmod(scratch, 0o755);
  const name = await run("npm", ["pack", "--silent", "--pack-destination", scratch], { cwd: REPOSITORY });
  tarball = join(scratch, name);
});

afterAll(() => rm(scratch, { recursive: true, force: true, maxRetries: 5 }));

async function install(name, source, env = shell) {
  const cwd = join(scratch, name);
  await mkdir(cwd);
  await run("npm", ["install", "--prefix", cwd, "--no-audit", "--no-fund", source], { cwd, env });
  await copyFile(join(REPOSITORY, "examples/counter.ts"), join(cwd, "my-agent.ts"));
  await writeFile(join(cwd, "ask.mjs"), CLIENT_SCRIPT);
  await writeFile(join(cwd, "agent.test.mjs"), AGENT_TEST);
  return { cwd, env };
}

async function expectItToServe(user) {
  expect(await run("node", ["--test", "agent.test.mjs"], user)).toMatch(/pass 1\b/);
  const command = join(user.cwd, "node_modules/.bin/dormouse");
  const dev = spawn(command, ["dev", "my-agent.ts"], user);
  const closed = once(dev, "close");
  onTestFinished(() => void dev.kill("SIGKILL"));
  let output = "";
  for (const stream of [dev.stdout, dev.stderr]) stream.on("data", (text) => (output += text));
  await until(() => /ready at \S+\n/.test(output) || dev.exitCode !== null, "dev to start", START_TIMEOUT_MS);
  expect(output).toMatch(/Deployed counter.*ready at/s);

  expect(await run(command, ["send", "counter", "first", "hello"], user)).toBe("Message 1 of session first: hello");
  const [, url] = /ready at (\S+)/.exec(output);
  expect(await run("node", ["ask.mjs", url, shell.DORMOUSE_API_KEY], user)).toBe("Message 2 of session first: again");
  dev.kill("SIGINT");
  expect(await closed).toEqual([0, null]);
}

/** Gives the folder to an ordinary user, if we are not one, as their home: so they have no cache yet either. */
async function asOrdinaryUser({ cwd, env }) {
  if (process.geteuid() !== 0) return { cwd, env };
  await run("chown", ["-R", `${NOBODY}:${NOBODY}`, cwd]);
  const PATH = env.PATH.split(delimiter).filter((dir) => !dir.startsWith(env.HOME));
  const own = { HOME: cwd, PATH: PATH.join(delimiter), XDG_CACHE_HOME: undefined, DORMOUSE_CACHE_DIR: undefined };
  return { cwd, env: { ...env, ...own }, uid: NOBODY, gid: NOBODY };
}

test("installed from npm pack, it serves a task", async () => {
  await expectItToServe(await install("from a tarball", tarball));
});

test("installed from a git URL, the last commit serves a task", async () => {
  await expectItToServe(await install("from git", `git+${pathToFileURL(REPOSITORY)}`));
});

test("on Node 24, it serves a task for an ordinary user", async () => {
  // Not in the cache, which is in a home folder that another user cannot enter.
  const node = join(scratch, "node-24");
  await installNode24(node);
  const env = { ...shell, PATH: `${join(node, "bin")}${delimiter}${shell.PATH}` };
  const user = await asOrdinaryUser(await install("on node 24", tarball, env));
  expect(await run("node", ["-p", "process.version + ' ' + process.geteuid()"], user)).toMatch(/^v24\.\S+ [1-9]/);
  await expectItToServe(user);
});
