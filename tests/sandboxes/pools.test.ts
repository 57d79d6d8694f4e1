import {
  chmodSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { ensureProgram } from "../../libs/local/programs.ts";
import { startFleet, until } from "../support/fleet.ts";
import { isRunning, untilCounts } from "../support/pools.ts";
import { deployTurn } from "../support/turns.ts";

const folder = mkdtempSync(join(tmpdir(), "dormouse-pools-"));
const at = (name) => join(folder, name);

/** A bubblewrap that hangs once when it finds the file `hang`, and leaves its pid in `hung`. */
async function installBubblewrap() {
  copyFileSync((await ensureProgram("bwrap")).path, at("real-bwrap"));
  const hang = `if /bin/rm ${at("hang")} 2>/dev/null; then echo $$ >${at("hung")}; exec /bin/sleep 600; fi`;
  writeFileSync(at("bwrap"), `#!/bin/sh\n${hang}\nexec ${at("real-bwrap")} "$@"\n`, { mode: 0o755 });
}

const SETTINGS = {
  PATH: `${folder}:${process.env.PATH}`,
  DORMOUSE_SANDBOX_MIN_IDLE: "0",
  DORMOUSE_SANDBOX_START_TIME: "5s",
  DORMOUSE_SANDBOX_DRIVERS: "bubblewrap,docker",
  DORMOUSE_CODE_SANDBOX_MIN_IDLE: "2",
  DORMOUSE_DOCKER_URL: `unix://${at("no-engine.sock")}`,
  DORMOUSE_MOUNTS: JSON.stringify({
    models: { source: at("models"), target: "/models" },
    gone: { source: at("gone"), target: "/gone" },
  }),
};

let world;
beforeAll(async () => {
  // Sandboxes run as another user.
  chmodSync(folder, 0o777);
  mkdirSync(at("models"));
  writeFileSync(at("models/weights"), "0101");
  await installBubblewrap();
  world = await startFleet({ env: SETTINGS });
});
afterAll(async () => {
  await world?.stop();
  rmSync(folder, { recursive: true });
});

const deploy = (more) => world.deploy(`export default { ...${JSON.stringify({ name: "a", ...more })}, onTask() {} };`);
const readWeights = (ctx) =>
  ctx.step("read", () =>
    require("node:fs/promises")
      .readFile("/models/weights", "utf8")
      .catch(({ code }) => code),
  );

test.each([
  [{ agentSandbox: { driver: "gvisor" } }, /agentSandbox.driver is gvisor, but .* allows only bubblewrap, docker/],
  [{ codeSandbox: { driver: "docker" } }, /cannot run code sandboxes on docker: .*no-engine.sock/s],
  [{ codeSandbox: { image: "absent" } }, /with the image absent: .*rootFolders/],
  [{ agentSandbox: { mounts: ["constructor"] } }, /"constructor", which is not in the node's setting mounts/],
  [{ agentSandbox: { mounts: ["gone"] } }, /cannot run agent sandboxes on bubblewrap: .*gone/s],
  [{ codeSandbox: { gpus: 1 } }, /sandbox.allowGpus is false/],
  [{ codeSandbox: { limits: { cpus: 3 } } }, /limits.cpus \(3\) is above the node's codeSandbox.cpus \(2\)/],
])("a deploy with %j fails and says why", async (more, message) => {
  await expect(deploy(more)).rejects.toMatchObject({ code: "invalid_config", message: expect.stringMatching(message) });
  expect((await world.client.agents()).items).toEqual([]);
});

test("a code pool begins with the deploy that declares it, and drains with the one that stops", async () => {
  await deploy({});
  await untilCounts(world, { idle_code_sandboxes: 0 });
  await deploy({ codeSandbox: { limits: { cpus: 1 } } });
  await untilCounts(world, { idle_code_sandboxes: 2 });
  await deploy({ name: "b", codeSandbox: { limits: { cpus: 0.5 } } });
  await untilCounts(world, { idle_code_sandboxes: 4 });
  await deploy({ codeSandbox: { limits: { cpus: 0.5 } } });
  await untilCounts(world, { idle_code_sandboxes: 2 });
});

test("a sandbox that is stuck while it starts is ended and replaced", async (test) => {
  const { session } = await deployTurn(world, test, () => "done");
  writeFileSync(at("hang"), "");
  expect(await session.run(null)).toBe("done");
  expect(existsSync(at("hang"))).toBe(false);
  await until(() => !isRunning(Number(readFileSync(at("hung"), "utf8"))), "the end of the stuck one");
});

test("an agent gets only the mounts that it names, and its turn fails on a node that lacks one", async (test) => {
  const without = await deployTurn(world, test, readWeights);
  const { session } = await deployTurn(world, test, readWeights, { agentSandbox: { mounts: ["models"] } });
  expect([await without.session.run(null), await session.run(null)]).toEqual(["ENOENT", "0101"]);

  rmSync(at("models"), { recursive: true });
  await world.fleet.services["pool-manager"][0].restart();
  const { error } = await session.sendAndWait(null);
  expect(error).toMatchObject({ name: "SandboxError", message: expect.stringContaining(at("models")) });
});

test("a deploy warms every node, also those that run none of its turns", async () => {
  await world.fleet.add("pool-manager");
  await deploy({ codeSandbox: { limits: { cpus: 0.7 } } });
  const isWarm = ({ counts }) => counts.idle_code_sandboxes === 2;
  await until(async () => (await world.client.status()).services.filter(isWarm).length === 2);
});

test("after the reap time only the minimum of the standard agent pool is left", async (test) => {
  const env = { DORMOUSE_SANDBOX_MIN_IDLE: "1", DORMOUSE_CODE_SANDBOX_MIN_IDLE: "1", DORMOUSE_SANDBOX_REAP_TIME: "2s" };
  const brief = await startFleet({ env });
  test.onTestFinished(() => brief.stop());
  const { name, session } = await deployTurn(brief, test, () => 1, { isolation: "session", codeSandbox: {} });
  await session.run(null);
  await until(() => brief.sandboxPids(name).length === 1 && !isRunning(brief.sandboxPids(name)[0]));
  await untilCounts(brief, { idle_sandboxes: 1, parked_sandboxes: 0, idle_code_sandboxes: 0 });
  expect(await session.run(null)).toBe(1);
});
