import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { Cgroup, ownCgroupPrefix } from "./cgroup.ts";
import { ownCgroups } from "./cgroup-parents.ts";

const read = (path) => readFileSync(path, "utf8");
// Even a machine whose controllers are all under version 1 mostly has this hierarchy.
const parent = ownCgroups(read("/proc/self/cgroup"), read("/proc/self/mountinfo")).find(({ version }) => version === 2);

test("freezes and thaws under version 2", async ({ skip }) => {
  skip(!parent, "there is no cgroup v2");
  const id = randomUUID();
  const cgroup = new Cgroup([parent], id);
  await cgroup.create({}).catch(({ code }) => skip(`cannot make a cgroup (${code})`));
  onTestFinished(() => cgroup.remove());
  const echo = spawn("cat");
  const echoed = text(echo.stdout);
  await cgroup.add(echo.pid);
  await cgroup.freeze();
  expect(read(join(parent.path, ownCgroupPrefix() + id, "cgroup.events"))).toContain("frozen 1");
  echo.stdin.end("again");
  await cgroup.thaw();
  expect(await echoed).toBe("again");
});
