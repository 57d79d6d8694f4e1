import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { chmodSync, mkdtempSync, readdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { daemonWith, hostFile, hostFolder } from "./guest.ts";
import { hostProcessesWith, readProcess } from "./subjects.ts";

const VARIABLES = ["HOME", "LANG", "PWD", "TZ", "PATH", "HOSTNAME", "NPM_CONFIG_PREFIX", "PIP_BREAK_SYSTEM_PACKAGES"];

export function confinementCases({ subject, kind, start, ask }) {
  test("shows no host file, variable or process", async () => {
    const { file, parent, env } = await ask(`return {
      file: await attempt(() => fs.readFileSync("${hostFile("private")}", "utf8")),
      parent: await attempt(() => fs.readFileSync("/proc/${process.pid}/cmdline", "utf8")),
      env: process.env,
    };`);
    expect([file, parent]).toEqual(["ENOENT", "ENOENT"]);
    expect(env).toMatchObject({ TZ: "UTC", LANG: "C.UTF-8", HOME: "/tmp" });
    expect(VARIABLES).toEqual(expect.arrayContaining(Object.keys(env)));
  });

  test("shows no file or listener of another sandbox", async () => {
    const port = await ask(`
      for (const path of ["/tmp/mine", "mine"]) fs.writeFileSync(path, "");
      const listener = net.createServer().listen(0, "127.0.0.1");
      await once(listener, "listening");
      return listener.address().port;`);
    const look = `return [
      fs.existsSync("/tmp/mine"),
      fs.existsSync("mine"),
      await attempt(() => once(net.connect(${port}, "127.0.0.1"), "connect").then(() => "connected")),
    ];`;
    expect(await ask(look)).toEqual([true, true, "connected"]);
    expect(await (await start()).ask(look)).toEqual([false, false, "ECONNREFUSED"]);
  });

  test("has no network but its own loopback", async () => {
    const listener = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1");
    onTestFinished(() => listener.close());
    await once(listener, "listening");
    const connect = `await once(net.connect(${listener.address().port}, "127.0.0.1"), "connect"); return "connected";`;
    expect(await ask(connect)).toBe("ECONNREFUSED");
    expect(await ask(`return Object.keys(require("node:os").networkInterfaces());`)).toEqual(["lo"]);
  });

  test("is not root and has no capabilities", async () => {
    const marker = randomUUID();
    const inside = await (await start()).ask(
      `${daemonWith(marker)} return fs.readFileSync("/proc/self/status", "utf8");`,
    );
    // gVisor's processes are not the host's.
    const onHost = subject.name === "gvisor" ? [] : [readProcess(hostProcessesWith(marker)[0], "status")];
    for (const status of [inside, ...onHost]) {
      expect(status).toMatch(/^Uid:(\s+[1-9]\d*){4}$/m);
      expect(status).toMatch(/^Gid:(\s+[1-9]\d*){4}$/m);
      expect(status).toMatch(/^CapPrm:\s+0+$/m);
      expect(status).toMatch(/^CapBnd:\s+0+$/m);
    }
    for (const status of onHost) expect(status).toMatch(/^NoNewPrivs:\s+1$/m);
  });

  test("can write only to its own folders", async () => {
    const write = (paths) =>
      ask(`return Promise.all(${paths}.map((path) => attempt(() => fs.writeFileSync(path, "x") ?? "written")));`);
    const refused = expect.stringMatching(/EROFS|EACCES|ENOENT/);
    expect(await write(`["/file", "/dev/file", "/usr/bin/file", "/var/tmp/file", __filename]`)).toEqual(
      Array(5).fill(refused),
    );
    expect(await write(`["/tmp/file", "/workspace/file", "/dev/shm/file"]`)).toEqual(
      kind === "code" ? ["written", "written", "written"] : ["written", refused, refused],
    );
  });

  test("refuses a system call that is not on its allowlist", async () => {
    const watch = `return attempt(() => fs.watch("/tmp").close() ?? "allowed");`;
    expect(await ask(watch)).toBe(kind === "code" ? "allowed" : "ENOSYS");
  });

  test("shows a mount, read-only", async () => {
    const source = mkdtempSync(join(hostFolder, "mount-"));
    chmodSync(source, 0o777);
    writeFileSync(join(source, "weights"), "model");
    const sandbox = await start({ mounts: [{ source, target: "/models/small" }] });
    const answer = await sandbox.ask(`return [
      fs.readFileSync("/models/small/weights", "utf8"),
      await attempt(() => fs.writeFileSync("/models/small/new", "")),
    ];`);
    expect([answer, readdirSync(source)]).toEqual([["model", "EROFS"], ["weights"]]);
  });

  test("refuses a mount over its own folders", async () => {
    const mounts = [{ source: hostFolder, target: "/models/../workspace" }];
    await expect(start({ mounts })).rejects.toThrow(/Cannot mount .* at \/models\/..\/workspace/);
  });
}
