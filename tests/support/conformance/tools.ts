import { once } from "node:events";
import { expect, test } from "vitest";
import { CHECKED_SYSCALLS } from "../../../libs/sandbox/syscalls.ts";
import { guestScript } from "./guest.ts";
import { MiB, PATIENCE } from "./harness.ts";

const ROOMY = { limits: { memoryBytes: 1024 * MiB, diskBytes: 128 * MiB } };
const COLUMN = process.arch === "x64" ? 0 : 1;
const WIDENING_CALLS = {
  mount: [165, 40],
  ptrace: [101, 117],
  unshare: [272, 97],
  setns: [308, 268],
  keyctl: [250, 219],
  bpf: [321, 280],
  io_uring_setup: [425, 425],
  clone: CHECKED_SYSCALLS.clone,
};

/** What only a code sandbox must do. */
export function toolCases({ start }) {
  const sh = async (line) => (await start(ROOMY)).sh(line);

  test("starts in the workspace as a user with a name, and runs what it writes", async () => {
    const line = `
      pwd; whoami; test $(ulimit -n) -gt 1024 && echo files
      for folder in . /tmp; do printf '#!/bin/sh\necho ran' >$folder/it && chmod +x $folder/it && $folder/it; done
      bash -c 'cat <(echo piped) /dev/stdin <<<here'`;
    expect((await sh(line)).split("\n")).toEqual(["/workspace", "nobody", "files", "ran", "ran", "piped", "here"]);
  });

  test("runs git, tar and npm", async () => {
    const line = `
      git init -q . 2>/dev/null && echo '{ "scripts": { "greet": "node -p 6*7" } }' >package.json && git add . &&
      git -c user.name=a -c user.email=a@example.com commit -qm first && git clone -q . /tmp/clone &&
      tar -C /tmp -czf /tmp/clone.tgz clone && tar -xzf /tmp/clone.tgz && cp -a clone copy &&
      cd copy && npm run --silent --no-update-notifier greet`;
    expect(await sh(line)).toBe("42");
  });

  test("runs Python with a virtual environment, processes, a terminal and a server that curl reaches", async () => {
    const program = `
import http.server, multiprocessing, os, subprocess, threading
with multiprocessing.Pool(2) as pool: print(pool.map(abs, [-1, -2]), os.isatty(os.openpty()[1]), flush=True)
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
subprocess.run(["curl", "-sS", f"http://localhost:{server.server_port}/page"])`;
    const line = `echo served >page; python3 -m venv --without-pip env && env/bin/python -c '${program}' 2>log || cat log`;
    expect(await sh(line)).toBe("[1, 2] True\nserved");
  });

  test("refuses the system calls that would widen it", async () => {
    // The argument asks clone and unshare for a user namespace. Without a filter, no call answers ENOSYS to it.
    const calls = Object.entries(WIDENING_CALLS).map(([name, numbers]) => [name, numbers[COLUMN]]);
    const program = `
import ctypes, errno
for name, number in ${JSON.stringify(calls)}:
    ctypes.CDLL(None, use_errno=True).syscall(number, 0x10000000, 0, 0, 0, 0)
    print(name, errno.errorcode.get(ctypes.get_errno()))`;
    expect((await sh(`python3 -c '${program}'`)).split("\n")).toEqual(calls.map(([name]) => `${name} ENOSYS`));
  });

  test("reaps orphans", async () => {
    const sandbox = await start();
    const pid = Number(await sandbox.sh("sleep 0.1 >/dev/null 2>&1 & echo $!"));
    expect(pid).toBeGreaterThan(1);
    await expect.poll(() => sandbox.ask(`return fs.existsSync("/proc/${pid}");`), PATIENCE).toBe(false);
  });

  test("echoes 400 MB, and holds the sender back while nobody reads", async () => {
    const { channel } = await start({ script: guestScript("channel.pipe(channel); channel.write('!');") });
    await once(channel, "readable");
    const [piece, pieces] = [Buffer.alloc(MiB, 1), 400];
    let sent = 0;
    const sending = (async () => {
      for (; sent < pieces; sent++) if (!channel.write(piece)) await once(channel, "drain");
    })();
    let sentBefore;
    const hasStalled = () => {
      const stalled = sent === sentBefore;
      sentBefore = sent;
      return stalled;
    };
    await expect.poll(hasStalled, { ...PATIENCE, interval: 500 }).toBe(true);
    expect(sent).toBeLessThan(32);
    let received = 0;
    channel.on("data", (chunk) => (received += chunk.length)).resume();
    await sending;
    await expect.poll(() => received, PATIENCE).toBe(pieces * MiB + 1);
  });
}
