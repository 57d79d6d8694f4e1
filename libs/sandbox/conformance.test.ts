/** The quick part of the conformance suite. tests/sandboxes runs it on code sandboxes and the other drivers. */

import { randomUUID } from "node:crypto";
import { chmodSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { hostFile, hostFolder } from "../../tests/support/conformance/guest.ts";
import { useSandboxes } from "../../tests/support/conformance/harness.ts";
import { BUBBLEWRAP, cgroupParents, cgroupsOf } from "../../tests/support/conformance/subjects.ts";
import { describeConformance } from "../../tests/support/conformance/suite.ts";
import { ownCgroupPrefix } from "./bubblewrap/cgroup.ts";
import { BubblewrapDriver } from "./bubblewrap/driver.ts";

const log = { warn() {} };

describeConformance(BUBBLEWRAP, ["agent"]);

describe("bubblewrap in particular", () => {
  const harness = useSandboxes(BUBBLEWRAP, "agent");
  const { start, ask } = harness;

  test("removes the cgroups that a dead node's janitor missed", async () => {
    const id = randomUUID();
    // Our pid with another start time: a node that had the pid before us.
    const name = ownCgroupPrefix().replace(/\d+-$/, `1-${id}`);
    for (const { path } of cgroupParents) mkdirSync(join(path, name));
    await harness.driver.prepare();
    expect(cgroupsOf(id)).toEqual([]);
  });

  test("binds Node and no other program or settings", async () => {
    const answer = await ask(`return [fs.readdirSync("/usr/bin"), fs.existsSync("/etc"), fs.existsSync("/home")];`);
    expect(answer).toEqual([["node", "prlimit"], false, false]);
  });

  test("passes on no descriptor of a host file", async () => {
    const links = await ask(
      `return Promise.all(fs.readdirSync("/proc/self/fd").map((fd) => attempt(() => fs.readlinkSync("/proc/self/fd/" + fd))));`,
    );
    expect(links).toContain("/dev/null");
    expect(links.filter((link) => /^\/(?!dev\/)/.test(link))).toEqual([]);
  });

  test("refuses writes to /proc", async () => {
    expect(await ask(`fs.writeFileSync("/proc/self/comm", "x");`)).toBe("EROFS");
  });

  test("refuses GPUs, and an image that it has no root folder for", async () => {
    await expect(start({ gpus: 1 })).rejects.toThrow("cannot have GPUs");
    await expect(start({ image: "constructor" })).rejects.toThrow("no root folder for the image constructor");
    await expect(harness.driver.ensureImage("python")).rejects.toThrow("no root folder for the image python");
  });

  test("says how to get a missing bubblewrap", async () => {
    const driver = new BubblewrapDriver({ bwrapPath: join(hostFolder, "bwrap"), log });
    await expect(driver.prepare()).rejects.toThrow(/is not at .* install bubblewrap/);
  });

  test("passes on what a failing bubblewrap said, with the fix", async () => {
    const old = hostFile("#!/bin/sh\necho 'bwrap: Unknown option --disable-userns' >&2\nexit 1\n");
    chmodSync(old, 0o755);
    const driver = new BubblewrapDriver({ bwrapPath: old, log });
    await expect(driver.prepare()).rejects.toThrow(/Unknown option --disable-userns.*\nInstall bubblewrap 0.8/);
  });
});
