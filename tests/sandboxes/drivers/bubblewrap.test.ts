import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, inject, test } from "vitest";
import { hostFolder } from "../../support/conformance/guest.ts";
import { MiB, useSandboxes } from "../../support/conformance/harness.ts";
import { BUBBLEWRAP } from "../../support/conformance/subjects.ts";
import { describeConformance } from "../../support/conformance/suite.ts";
import { baseArchive } from "../../support/docker-programs.ts";

// `npm test` has the agent kind.
describeConformance(BUBBLEWRAP, ["code"]);

describe("the host's programs", () => {
  const { start, ask } = useSandboxes(BUBBLEWRAP, "code");

  test("come without its data, users or settings", async () => {
    const hidden = [
      "/home",
      "/root",
      "/var",
      "/opt",
      "/sys",
      "/usr/src",
      "/usr/local/etc",
      "/etc/shadow",
      "/etc/ssl/private",
    ];
    expect(await ask(`return ${JSON.stringify(hidden)}.filter(fs.existsSync);`)).toEqual([]);
    expect(await ask(`return fs.readFileSync("/etc/passwd", "utf8");`)).toMatch(/^nobody:.*\n$/);
  });

  test("come with our own Node, which has no heap flags", async () => {
    const answer = await ask(`return [spawnSync("node", ["-v"]).stdout.toString().trim(), process.execArgv];`);
    expect(answer).toEqual([process.version, []]);
  });

  test("may change their own settings in /proc, but neither the kernel's nor the first process", async () => {
    const paths = ["self/oom_score_adj", "sys/kernel/shmmax", "1/mem", "1/task/1/mem"];
    const answer = await ask(
      `return Promise.all(${JSON.stringify(paths)}.map((path) => attempt(() => fs.openSync("/proc/" + path, "r+") > 0)));`,
    );
    const refused = expect.stringMatching(/EROFS|EACCES/);
    expect(answer).toEqual([true, refused, refused, refused]);
  });

  test("go before their node when the machine runs out of memory", async () => {
    expect(await ask(`return Number(fs.readFileSync("/proc/self/oom_score_adj", "utf8"));`)).toBe(500);
  });

  test.runIf(existsSync("/usr/bin/cc"))("compile C", async () => {
    const sandbox = await start({ limits: { memoryBytes: 512 * MiB } });
    expect(
      await sandbox.sh(`printf '#include <stdio.h>\nint main() { puts("built"); }' >a.c && cc a.c && ./a.out`),
    ).toBe("built");
  });
});

// The engine's base image is the root folder at hand.
describe.runIf(inject("engine")).each(["agent", "code"])("a root folder for the %s kind", (kind) => {
  const rootFolders = { debian: join(hostFolder, "debian"), empty: join(hostFolder, "empty") };
  beforeAll(async () => {
    if (existsSync(rootFolders.debian)) return;
    for (const folder of Object.values(rootFolders)) mkdirSync(join(folder, "etc"), { recursive: true });
    execFileSync("tar", ["-C", rootFolders.debian, "-xf", await baseArchive()]);
  });
  const harness = useSandboxes({ ...BUBBLEWRAP, settings: { rootFolders } }, kind);

  test("takes the place of the host's programs, read-only", async () => {
    const sandbox = await harness.start({ image: "debian" });
    const answer = await sandbox.ask(
      `return [process.execPath, await attempt(() => fs.writeFileSync("/var/tmp/file", ""))];`,
    );
    expect(answer).toEqual(["/opt/node/bin/node", "EROFS"]);
    expect(await sandbox.sh("python3 -c 'print(6 * 7)'")).toBe("42");
  });

  test("must have Node", async () => {
    await expect(harness.driver.ensureImage("empty")).rejects.toThrow(/root folder of the image empty: it has no node/);
  });
});
