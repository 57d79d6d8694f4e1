import { spawn } from "node:child_process";
import { randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import {
  chmodSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { createInterface } from "node:readline";
import { buffer } from "node:stream/consumers";
import { buildSync } from "esbuild";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { ensureProgram } from "../local/programs.ts";
import { ownCgroupPrefix } from "./bubblewrap/cgroup.ts";
import { findCgroupParents } from "./bubblewrap/cgroup-parents.ts";
import { BubblewrapDriver } from "./bubblewrap/driver.ts";
import { runtimeBinds } from "./bubblewrap/runtime.ts";
import { reachablePath } from "./bubblewrap/user.ts";

const MiB = 1024 * 1024;
const LIMITS = { memoryBytes: 128 * MiB, cpus: 2, processes: 48, diskBytes: 4 * MiB };
const PATIENCE = { timeout: 20_000 };
const log = { warn() {} };
const bwrapPath = (await ensureProgram("bwrap")).path;
const cgroupParents = await findCgroupParents();

const BUBBLEWRAP = { Driver: BubblewrapDriver, module: "./bubblewrap/driver.ts", options: { bwrapPath } };
const DRIVERS = [["bubblewrap", BUBBLEWRAP]];

// Readable by all, so that only the sandbox can be what keeps a guest out.
const dir = mkdtempSync(join(tmpdir(), "dormouse-sandbox-"));
chmodSync(dir, 0o755);
afterAll(() => rmSync(dir, { recursive: true }));

function hostFile(content, extension = "") {
  const path = join(dir, randomUUID() + extension);
  writeFileSync(path, content);
  chmodSync(path, 0o644);
  return path;
}

/** A guest that runs `body`, answers with its result or error code, and stays until its channel closes. */
const guestScript = (body) =>
  hostFile(`
    const fs = require("node:fs"), net = require("node:net"), { once } = require("node:events");
    const channel = new net.Socket({ fd: 3 });
    const startNode = (args, options) => require("node:child_process").spawn(process.execPath, args, { stdio: "ignore", ...options });
    const attempt = async (action) => { try { return await action(); } catch (error) { return error.code; } };
    attempt(async () => { ${body} }).then((answer) => channel.resume().write(JSON.stringify(answer ?? null) + "\\n"));
  `);

const FILL_HEAP = "for (const kept = []; ; ) kept.push({ text: String(Math.random()) });";
// Ends by itself, so that a broken limit fails the test and not the machine.
const FILL_BUFFERS = `
  for (globalThis.kept = []; kept.length < 512; await new Promise((resolve) => setTimeout(resolve, 1)))
    kept.push(Buffer.alloc(2 ** 20, 1));
  setTimeout(process.exit, 10000);`;
const COUNT_THREADS = `
  const { Worker } = require("node:worker_threads");
  for (let count = 0; count < 64; count++)
    if ((await attempt(() => once(new Worker("setInterval(() => {}, 1e6)", { eval: true }), "online"))) === "ERR_WORKER_INIT_FAILED")
      return fs.readdirSync("/proc/self/task").length;`;
const FEW_PROCESSES = { memoryBytes: 1024 * MiB, processes: 20 };

/** Leaves a daemon that the host can find by its marker, then keeps the guest too busy to notice anything. */
const daemonWith = (marker) => `
  await once(startNode(["-e", "setInterval(() => {}, 1e6)", "${marker}"], { detached: true }), "spawn");
  setImmediate(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0));`;

function readProcess(pid, file) {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}

const hostProcessesWith = (marker) =>
  readdirSync("/proc").filter((pid) => readProcess(pid, "cmdline").includes(marker));

const cgroupsOf = (id) => cgroupParents.flatMap(({ path }) => readdirSync(path).filter((name) => name.endsWith(id)));

const firstJsonLine = (input) =>
  new Promise((resolve, reject) => createInterface({ input }).once("line", resolve).on("error", reject)).then(
    JSON.parse,
  );

function useDriver({ Driver, options }) {
  const driver = new Driver({ ...options, log });
  beforeAll(() => driver.prepare());
  async function start(body, limits) {
    const sandbox = await driver.start({ kind: "agent", script: guestScript(body), limits: { ...LIMITS, ...limits } });
    onTestFinished(async () => {
      sandbox.destroy();
      await sandbox.exited;
    });
    return sandbox;
  }
  const answerOf = (sandbox) =>
    Promise.race([firstJsonLine(sandbox.channel), sandbox.exited.then((exit) => ({ exit }))]);
  return { driver, start, answerOf, ask: async (body, limits) => answerOf(await start(body, limits)) };
}

/** Runs a guest under a node that is a process of its own, which reports the guest's answer or its exit. */
async function startNodeProcess(
  { Driver, module, options },
  body,
  { limits, program = process.execPath, ...spawnOptions } = {},
) {
  const spec = { kind: "agent", script: guestScript(body), limits: { ...LIMITS, ...limits } };
  const contents = `
    import { ${Driver.name} as Driver } from "${module}";
    const driver = new Driver({ ...${JSON.stringify(options)}, log: { warn() {} } });
    await driver.prepare();
    const sandbox = await driver.start(${JSON.stringify(spec)});
    const report = (fields) => console.log(JSON.stringify({ id: sandbox.id, ...fields }));
    sandbox.channel.once("data", (line) => report({ answer: JSON.parse(line) }));
    process.stdin.on("end", () => sandbox.destroy()).resume();
    report({ exit: await sandbox.exited });`;
  const stdin = { contents, resolveDir: import.meta.dirname };
  const [bundle] = buildSync({ stdin, bundle: true, platform: "node", format: "esm", write: false }).outputFiles;
  const node = spawn(program, [hostFile(bundle.text, ".mjs")], { ...spawnOptions, stdio: ["pipe", "pipe", "inherit"] });
  const exited = once(node, "exit");
  onTestFinished(async () => {
    node.stdin.end();
    await exited;
  });
  const failed = once(node, "close").then(([code]) => Promise.reject(new Error(`The node exited with ${code}`)));
  return { node, exited, ...(await Promise.race([firstJsonLine(node.stdout), failed])) };
}

describe.each(DRIVERS)("the %s driver", (_name, subject) => {
  const { driver, start, answerOf, ask } = useDriver(subject);

  test("echoes bytes over the channel", async () => {
    const { channel } = await start("channel.pipe(channel); await new Promise(() => {});");
    const sent = randomBytes(2 * MiB);
    channel.end(sent);
    expect((await buffer(channel)).equals(sent)).toBe(true);
  });

  test("runs worker threads, the inspector, crypto, Intl and WebAssembly", async () => {
    const answer = await ask(`
      const { Worker } = require("node:worker_threads");
      const code = \`
        const session = new (require("node:inspector").Session)();
        session.connectToMainThread();
        const alive = setInterval(() => {}, 1000);
        session.post("Runtime.evaluate", { expression: "6 * 7" }, (_, { result }) => require("node:worker_threads").parentPort.postMessage(result.value));\`;
      return [
        ...(await once(new Worker(code, { eval: true }), "message")),
        (await require("node:crypto").webcrypto.subtle.digest("SHA-256", Buffer.from("a"))).byteLength,
        new Date(0).toLocaleTimeString("en-GB"),
        new WebAssembly.Memory({ initial: 1 }).buffer.byteLength,
        await new Response("body").text(),
        process.memoryUsage().rss > 0,
      ];`);
    expect(answer).toEqual([42, 32, "00:00:00", 65536, "body", true]);
  });

  test("shows no host file, variable or process", async () => {
    const answer = await ask(`return {
      file: await attempt(() => fs.readFileSync("${hostFile("private")}", "utf8")),
      process: await attempt(() => fs.readFileSync("/proc/${process.pid}/cmdline", "utf8")),
      env: process.env,
    };`);
    const env = { TZ: "UTC", LANG: "C.UTF-8", HOME: "/tmp", PWD: "/tmp" };
    expect(answer).toEqual({ file: "ENOENT", process: "ENOENT", env });
  });

  test("cannot reach the host's loopback", async () => {
    const listener = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1");
    onTestFinished(() => listener.close());
    await once(listener, "listening");
    const connect = `await once(net.connect(${listener.address().port}, "127.0.0.1"), "connect"); return "connected";`;
    expect(await ask(connect)).toMatch(/ECONNREFUSED|ENETUNREACH/);
  });

  test("is not root on the host and has no capabilities", async () => {
    const marker = randomUUID();
    await ask(daemonWith(marker));
    const status = readProcess(hostProcessesWith(marker)[0], "status");
    expect(status).toMatch(/^Uid:(\s+[1-9]\d*){4}$/m);
    expect(status).toMatch(/^Gid:(\s+[1-9]\d*){4}$/m);
    expect(status).toMatch(/^CapPrm:\s+0+$/m);
    expect(status).toMatch(/^NoNewPrivs:\s+1$/m);
  });

  test("can write only to /tmp", async () => {
    const answer = await ask(`
      const paths = ["/file", "/dev/file", "/usr/bin/file", __filename, "/tmp/file"];
      return Promise.all(paths.map((path) => attempt(() => fs.writeFileSync(path, "x") ?? "written")));`);
    expect(answer).toEqual(["EROFS", "EROFS", "EROFS", "EROFS", "written"]);
  });

  test("stops writes at the disk limit", async () => {
    const answer = await ask(`
      const outcome = await attempt(() => fs.writeFileSync("/tmp/big", Buffer.alloc(${2 * LIMITS.diskBytes})));
      return [outcome, fs.statSync("/tmp/big").size];`);
    expect(answer).toEqual(["ENOSPC", LIMITS.diskBytes]);
  });

  test.each([
    ["objects", FILL_HEAP],
    ["Buffers", FILL_BUFFERS],
  ])("ends a guest that fills its memory with %s", async (_what, body) => {
    expect(await (await start(body)).exited).toMatchObject({ cause: "memory" });
  });

  test("lets a guest make far more garbage than its memory holds", async () => {
    const churn = "let last; for (let i = 0; i < 500; i++) last = new Array(2 ** 17).fill(i); return last[0];";
    expect(await ask(churn)).toBe(499);
  });

  test("stops threads at the process limit", async () => {
    expect(await ask(COUNT_THREADS, FEW_PROCESSES)).toBeLessThanOrEqual(FEW_PROCESSES.processes);
  });

  test("reports a crash with the end of its stderr", async () => {
    const sandbox = await start(`process.stderr.write("x".repeat(1e5) + "last words", () => process.exit(7));`);
    const { cause, detail, stderr } = await sandbox.exited;
    expect([cause, detail]).toEqual(["crash", "exited with code 7"]);
    expect(stderr).toMatch(/^x{1000,10000}last words$/);
  });

  test("ends a guest that lives on without its channel", async () => {
    const sandbox = await start("setInterval(() => {}, 1e6);");
    await answerOf(sandbox);
    sandbox.channel.destroy(new Error("broken"));
    expect(await sandbox.exited).toMatchObject({ cause: "crash" });
  });

  test.each([
    ["destroy", "destroyed", (sandbox) => sandbox.destroy()],
    ["SIGKILL", "crash", (sandbox) => process.kill(sandbox.pid, "SIGKILL")],
  ])("%s leaves nothing", async (_how, cause, end) => {
    const marker = randomUUID();
    const sandbox = await start(daemonWith(marker));
    await answerOf(sandbox);
    expect(hostProcessesWith(marker)).toHaveLength(1);
    end(sandbox);
    expect(await sandbox.exited).toMatchObject({ cause });
    expect([...hostProcessesWith(marker), ...cgroupsOf(sandbox.id)]).toEqual([]);
    expect(sandbox.channel.destroyed).toBe(true);
  });

  test("can be destroyed at any point of its start", async () => {
    for (let delay = 0; delay < 20; delay += 2) {
      const sandbox = await start("");
      setTimeout(() => sandbox.destroy(), delay);
      expect(await sandbox.exited).toMatchObject({ cause: "destroyed" });
      expect(cgroupsOf(sandbox.id)).toEqual([]);
    }
  });

  test("dies with its node, and what it held is released", async () => {
    const marker = randomUUID();
    const neighbour = await start("");
    await answerOf(neighbour);
    const { node, exited, id } = await startNodeProcess(subject, daemonWith(marker));
    expect(hostProcessesWith(marker)).toHaveLength(1);
    node.kill("SIGKILL");
    await exited;
    await expect.poll(() => hostProcessesWith(marker), PATIENCE).toEqual([]);
    await expect.poll(() => cgroupsOf(id), PATIENCE).toEqual([]);
    await driver.prepare();
    neighbour.destroy();
    expect(await neighbour.exited).toMatchObject({ cause: "destroyed" });
  });

  test("refuses a limit that would be no limit", async () => {
    await expect(start("", { diskBytes: 0 })).rejects.toThrow(/diskBytes must be a whole number of at least/);
  });
});

describe("bubblewrap in particular", () => {
  const { driver, start, ask } = useDriver(BUBBLEWRAP);

  test("removes the cgroups that a dead node's janitor missed", async () => {
    const id = randomUUID();
    // Our pid with another start time: a node that had the pid before us.
    const name = ownCgroupPrefix().replace(/\d+-$/, `1-${id}`);
    for (const { path } of cgroupParents) mkdirSync(join(path, name));
    await driver.prepare();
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

  test("refuses a system call that is not on the allowlist, and writes to /proc", async () => {
    const answer = await ask(
      `return [await attempt(() => fs.watch("/tmp")), await attempt(() => fs.writeFileSync("/proc/self/comm", "x"))];`,
    );
    expect(answer).toEqual(["ENOSYS", "EROFS"]);
  });

  const cpuParent = cgroupParents.find(({ controllers }) => controllers.includes("cpu"));
  test.runIf(cpuParent)("throttles a busy guest", async () => {
    const { id } = await start("for (;;);", { cpus: 0.05 });
    const folder = join(cpuParent.path, cgroupsOf(id)[0]);
    await expect.poll(() => readFileSync(join(folder, "cpu.stat"), "utf8"), PATIENCE).toMatch(/nr_throttled [1-9]/);
  });

  test("says how to get a missing bubblewrap", async () => {
    const driver = new BubblewrapDriver({ bwrapPath: join(dir, "bwrap"), log });
    await expect(driver.prepare()).rejects.toThrow(/is not at .* install bubblewrap/);
  });

  test("passes on what a failing bubblewrap said, with the fix", async () => {
    const old = hostFile("#!/bin/sh\necho 'bwrap: Unknown option --disable-userns' >&2\nexit 1\n");
    chmodSync(old, 0o755);
    const driver = new BubblewrapDriver({ bwrapPath: old, log });
    await expect(driver.prepare()).rejects.toThrow(/Unknown option --disable-userns.*\nInstall bubblewrap 0.8/);
  });
});

// Run by an ordinary user, the tests above already cover this.
describe.runIf(process.geteuid() === 0)("bubblewrap under a user who may make no cgroups", () => {
  // Our own Node and its libraries may lie in root's home. The C library must stay where the loader looks.
  beforeAll(async () => {
    const files = new Map([...(await runtimeBinds())].map(([inside, path]) => [basename(inside), path]));
    files.delete("libc.so.6");
    for (const [name, path] of files) symlinkSync(path, join(dir, name));
  });

  async function run(body, limits) {
    const subject = { ...BUBBLEWRAP, options: { bwrapPath: await reachablePath(bwrapPath) } };
    return startNodeProcess(subject, body, {
      limits,
      program: join(dir, "node"),
      env: { PATH: "/usr/bin:/bin", LD_LIBRARY_PATH: dir, OPENSSL_CONF: "/dev/null" },
      uid: 54321,
      gid: 54321,
    });
  }

  test.each([
    ["its heap", FILL_HEAP],
    ["its Buffers", `${FILL_BUFFERS} await new Promise(() => {});`],
    ["a process that it started", `await once(startNode(["-e", \`(async () => {${FILL_BUFFERS}})()\`]), "exit");`],
  ])("counts the memory of %s", async (_what, body) => {
    expect((await run(body)).exit).toMatchObject({ cause: "memory" });
  });

  test("stops threads at the process limit", async () => {
    expect((await run(COUNT_THREADS, FEW_PROCESSES)).answer).toBeLessThanOrEqual(FEW_PROCESSES.processes);
  });
});
