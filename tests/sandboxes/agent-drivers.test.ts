import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createConnection, createServer } from "node:net";
import { release, tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, inject, test } from "vitest";
import { bundleAgent } from "../../libs/bundler/bundle.ts";
import { connect } from "../../libs/sandbox/docker/engine.ts";
import { startFleet, until } from "../support/fleet.ts";
import { markSandbox } from "../support/pools.ts";
import { deployTurn } from "../support/turns.ts";

const engine = inject("engine");

/** Passes calls on to the engine, except for pulls, which are left for the test to answer. */
async function startRelay() {
  const folder = mkdtempSync(join(tmpdir(), "dormouse-relay-"));
  const pulls = [];
  const server = createServer({ allowHalfOpen: true }, (node) => {
    const upstream = createConnection({ path: new URL(engine.url).pathname, allowHalfOpen: true });
    const answer = (status, body) =>
      node.end(`HTTP/1.1 ${status} \r\nconnection: close\r\n\r\n${JSON.stringify(body)}`);
    node.on("data", (chunk) => (/^POST \S*\/images\/create/.test(chunk) ? pulls.push(answer) : upstream.write(chunk)));
    node.on("end", () => upstream.end()).on("error", () => upstream.destroy());
    upstream.on("error", () => node.destroy()).pipe(node);
  });
  await once(server.listen(join(folder, "socket")), "listening");
  const stop = () => server.close() && rmSync(folder, { recursive: true });
  return { url: `unix://${folder}/socket`, pulls, stop };
}

describe.skipIf(!engine)("with a Docker engine", () => {
  let world;
  let relay;
  beforeAll(async () => {
    relay = await startRelay();
    world = await startFleet({ env: { DORMOUSE_DOCKER_URL: relay.url, DORMOUSE_SANDBOX_MIN_IDLE: "1" } });
  });
  afterAll(async () => {
    await world?.stop();
    relay?.stop();
  });

  test.for(["docker", "gvisor"])(
    "an agent runs on %s, and a session gets its own sandbox back",
    async (driver, test) => {
      const turn = `async (ctx, { get }) => ({
      answer: await get("/a"),
      mark: await (${markSandbox})(ctx),
      ...(await ctx.step("look", () => ({
        container: require("node:fs").existsSync("/.dockerenv"),
        kernel: require("node:fs").readFileSync("/proc/version", "utf8"),
      }))),
    })`;
      const settings = { isolation: "session", agentSandbox: { driver } };
      const { sessionOf } = await deployTurn(world, test, { toString: () => turn }, settings);
      const first = await sessionOf("a").run(null);
      expect(first).toMatchObject({ answer: "/a 1", container: true });
      expect(first.kernel.includes(release())).toBe(driver === "docker");
      expect((await sessionOf("b").run(null)).mark).not.toBe(first.mark);
      // Past the time after which a parked sandbox is paused.
      await sleep(1500);
      expect(await sessionOf("a").run(null)).toMatchObject({ answer: "/a 3", mark: first.mark });
    },
  );

  const sourceWith = (image) =>
    `export default { name: "pulled", agentSandbox: { driver: "docker", image: "${image}" }, onTask: () => "ran" };`;

  test("a deploy whose image cannot be pulled fails and says why", async () => {
    const deploying = world.deploy(sourceWith("absent:1"));
    (await until(() => relay.pulls.pop()))(404, { message: "no such repository" });
    const message = expect.stringMatching(/absent:1.*no such repository/);
    await expect(deploying).rejects.toMatchObject({ code: "invalid_config", message });
  });

  test("a pull outlasts the deploy that began it, is made once, and lets the next deploy pass", async () => {
    const file = join(world.folder, "pulled.ts");
    writeFileSync(file, sourceWith("slow:1"));
    const bundle = await bundleAgent(file);
    const deploy = () => world.request("POST", "/v1/agents", bundle);
    for (const { status, body } of await Promise.all([deploy(), deploy()]))
      expect([status, body.detail]).toEqual([503, expect.stringContaining("still being pulled")]);

    const docker = connect(engine.url);
    await docker.getImage(engine.image).tag({ repo: "slow", tag: "1" });
    expect(relay.pulls).toHaveLength(1);
    relay.pulls.pop()(200, {});
    expect((await deploy()).status).toBe(200);
    expect(await world.client.agent("pulled").session("a").run(null)).toBe("ran");
    await docker.getImage("slow:1").remove();
  });
});
