import { expect, onTestFinished, test } from "vitest";
import { canConfine, confineNode } from "../support/confined-node.ts";
import { crowdOf, PINNED } from "../support/crowd.ts";
import { startFleet, until } from "../support/fleet.ts";

const MB = 1e6;

async function startCrowd(env = {}) {
  const world = await startFleet({ env: { DORMOUSE_SANDBOX_MIN_IDLE: "1", ...env } });
  onTestFinished(() => world.stop());
  await world.deployFile(`${import.meta.dirname}/../bench/agents/crowd.ts`);
  const report = async () => (await world.client.status()).services.find(({ service }) => service === "pool-manager");
  return { world, report, crowd: crowdOf(world.client) };
}

async function confine(world, bytes) {
  const node = await confineNode(world.fleet, bytes);
  onTestFinished(() => node.remove());
  return node;
}

test.runIf(canConfine())(
  "a node in a small cgroup serves more than it can hold, and keeps its pinned sessions",
  async () => {
    const { world, report, crowd } = await startCrowd();
    const node = await confine(world, 300 * MB);
    await crowd.fill(400, 200_000);
    await crowd.visit(400, 200);

    expect(node.wasKilled()).toBe(false);
    expect(await crowd.storyOf("s0")).toContain("session.hibernated memory");
    for (const id of PINNED) expect(await crowd.storyOf(id)).toEqual(["session.awake"]);
    const { resources, counts } = await report();
    expect([resources.scope, Math.round(resources.memory_limit_bytes / MB)]).toEqual(["container", 300]);
    expect(counts.kept_awake_sessions).toBe(PINNED.length);
  },
);

test.runIf(canConfine())("a session of 60 MB wakes on a node of 1 GB", async () => {
  const { world, crowd } = await startCrowd();
  const node = await confine(world, 1000 * MB);
  for (let step = 0; step < 4; step++) await crowd.grow("large", 15 * MB);
  await crowd.sessionOf("large").hibernate();
  await crowd.grow("large", 200);
  expect(node.wasKilled()).toBe(false);
});

test("a sandbox near its own limit gives up its least recently used sessions", async () => {
  const { world, report } = await startCrowd({ DORMOUSE_SANDBOX_MEMORY_BYTES: "256MiB" });
  await world.deploy(`export default { name: "hoarder", keepAwake: ["pinned"], async onTask(ctx, bytes) {
    if (bytes) await ctx.step("hoard", async () => {
      const hoard = Buffer.alloc(bytes, 1);
      while (hoard[0]) await new Promise((resolve) => setTimeout(resolve, 100));
    });
  } };`);
  const sessionOf = (id) => world.client.agent("hoarder").session(id);
  for (const id of ["pinned", "old"]) await sessionOf(id).run(0);
  const { task_id } = await sessionOf("greedy").send(175 * MB);
  await until(async () => (await sessionOf("old").get()).status === "hibernated");
  expect((await sessionOf("pinned").get()).status).toBe("awake");
  const fullest = Math.max(...(await report()).resources.sandboxes.map((sandbox) => sandbox.memory_bytes));
  expect(fullest).toBeGreaterThan(175 * MB);
  expect(world.sandboxPids("hoarder")).toHaveLength(1);
  await world.request("POST", `/v1/tasks/${task_id}/cancel`, {});
});
