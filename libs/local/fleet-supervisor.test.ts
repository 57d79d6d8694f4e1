import { expect, onTestFinished, test } from "vitest";
import { Child } from "./child.ts";
import { Supervisor } from "./fleet-supervisor.ts";

async function supervised({ failingStarts = [] } = {}) {
  const child = new Child({ name: "sleeper", command: "sleep", args: ["600"] });
  const problems = [];
  let starts = 0;
  const member = {
    child,
    async restart() {
      await child.stop();
      if (failingStarts.includes(++starts)) throw new Error("did not start");
      child.start();
    },
  };
  const supervisor = new Supervisor(member, true, (problem) => problems.push(problem));
  onTestFinished(() => supervisor.stop());
  await member.restart();
  return { member, child, supervisor, problems };
}

test("what dies is started again, also after a start that fails", async () => {
  const { child, problems } = await supervised({ failingStarts: [2] });
  child.kill("SIGKILL");
  await child.exited;
  await expect.poll(() => child.pid, { timeout: 20_000 }).toBeDefined();
  expect(problems.slice(0, 2)).toEqual(["ended with SIGKILL; starting it again", "did not start"]);
});

test("a restart on request is not a death", async () => {
  const { member, child, problems } = await supervised();
  const { pid } = child;
  await Promise.all([member.restart(), member.restart()]);
  expect(child.pid).not.toBe(pid);
  expect(problems).toEqual([]);
});

test("a stop during a restart leaves nothing running", async () => {
  const { member, child, supervisor } = await supervised();
  await Promise.all([member.restart(), supervisor.stop()]);
  expect(child.pid).toBeUndefined();
  await expect(member.restart()).rejects.toThrow(/stopped for good/);
});
