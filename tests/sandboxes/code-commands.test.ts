import { createHash, randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { MiB, onEachDriver } from "../support/code-sandboxes.ts";
import { until } from "../support/fleet.ts";

const NEVER = new AbortController().signal;
/** Five sleepers: a plain child, and four that each leave more of their origin behind. */
const escapees = (base) => `
  sleep ${base}1 &
  (sleep ${base}2 &)
  setsid sleep ${base}3 &
  (setsid sleep ${base}4 &)
  (env -i setsid sh -c 'trap "" TERM; exec sleep ${base}5' </dev/null >/dev/null 2>&1 &)`;
const five = (base) => [1, 2, 3, 4, 5].map((last) => base * 10 + last);

onEachDriver(({ open, shared }) => {
  test("a command gives its output and exit code, and 128+n for a signal", async () => {
    const bench = await shared();
    expect(await bench.run("echo out; echo err >&2; exit 3")).toEqual({
      exitCode: 3,
      stdout: "out\n",
      stderr: "err\n",
    });
    expect(await bench.run("kill -TERM $$")).toEqual({ exitCode: 143, stdout: "", stderr: "" });
    expect(await bench.run("-x")).toMatchObject({ exitCode: 127 });
    expect(await bench.sh("[[ a == a ]] && cat && pwd")).toBe("/workspace\n");
  });

  test("its streams are pipes, which /dev/stdin and /dev/stderr open", async () => {
    const bench = await shared();
    const result = await bench.run("cat /dev/stdin > /dev/stderr; echo b > /dev/stdout", { stdin: Buffer.from("a") });
    expect(result).toEqual({ exitCode: 0, stdout: "b\n", stderr: "a" });
  });

  test("a large stdin arrives whole, and need not be read", async () => {
    const bench = await shared();
    const stdin = randomBytes(3 * MiB);
    expect(await bench.sh("sha256sum", { stdin })).toContain(createHash("sha256").update(stdin).digest("hex"));
    expect(await bench.sh("echo unread", { stdin })).toBe("unread\n");
  });

  test("its environment lies over the configured one, and that over the proxy's", async () => {
    const bench = await shared();
    const line = 'echo "$A $B $HOME $PWD $no_proxy $NO_PROXY"';
    bench.box.configure({ exclude: [], env: { A: "é $x", B: "1", no_proxy: "none" } });
    expect(await bench.sh(line, { env: { B: "2" }, cwd: "/tmp" })).toBe(
      "é $x 2 /tmp /tmp none localhost,127.0.0.1,::1\n",
    );
    bench.box.configure({ exclude: [], env: {} });
    expect(await bench.sh("mkdir -p é/b; echo $A")).toBe("\n");
    expect(await bench.sh("pwd", { cwd: "é/b" })).toBe("/workspace/é/b\n");
  });

  test("a bad launch is refused with its cause", async () => {
    const bench = await shared();
    await expect(bench.run("true", { cwd: "missing" })).rejects.toThrow('the cwd "/workspace/missing" is not a folder');
    await expect(bench.box.spawn("a", { command: "true", cwd: "/dev/null" })).rejects.toThrow("is not a folder");
    await expect(bench.run("#".repeat(131_072))).rejects.toThrow("the command has 131072 bytes");
    await expect(bench.run("a\0")).rejects.toThrow("NUL");
    await expect(bench.run("true", { env: { "A=": "" } })).rejects.toThrow("cannot have that name");
    const value = "x".repeat(100_000);
    await expect(bench.run("true", { env: { A: value, B: value, C: value } })).rejects.toThrow("the environment has");
    await bench.sh("#".repeat(131_000), { env: { A: value, B: value } });
  });

  test("commands run at once, each with its own output", async () => {
    const bench = await shared();
    const names = Array.from({ length: 5 }, (_, index) => `${index}`);
    const meet = (name) => `mkdir -p /tmp/met/${name}; until [ -d /tmp/met/4 ]; do sleep 0.2; done; echo ${name}`;
    expect(await Promise.all(names.map((name) => bench.sh(meet(name))))).toEqual(names.map((name) => `${name}\n`));
  });

  test("a slow reader holds back its own command only, and loses nothing", async () => {
    const bench = await shared();
    let release;
    const gate = new Promise((resolve) => (release = resolve));
    const chunks = [];
    const onOutput = (_, data) => (chunks.push(data) === 1 ? gate : undefined);
    const ended = bench.box.run({ command: "seq 500000; touch /tmp/all", timeoutMs: 60_000 }, onOutput, NEVER);
    await until(() => chunks.length > 0);
    await bench.sh("seq 1000000; test ! -e /tmp/all");
    expect(chunks).toHaveLength(1);
    release();
    expect(await ended).toEqual({ exitCode: 0 });
    const expected = Array.from({ length: 500_000 }, (_, index) => `${index + 1}\n`).join("");
    expect(`${Buffer.concat(chunks)}` === expected).toBe(true);
  });

  test("what is still in its pipe when a command ends is not lost", async () => {
    const bench = await shared();
    const write = 'fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, 2**20); os.write(1, b"x" * 900000)';
    const command = `echo $$ > /tmp/pid; python3 -S -c 'import fcntl, os; ${write}'`;
    let bytes = 0;
    async function onOutput(_, data) {
      if (bytes === 0) await bench.until("test ! -e /proc/$(< /tmp/pid)");
      bytes += data.length;
    }
    expect(await bench.box.run({ command, timeoutMs: 60_000 }, onOutput, NEVER)).toEqual({ exitCode: 0 });
    expect(bytes).toBe(900_000);
  });

  test("a reader that throws or never returns does not keep its command alive", async () => {
    const bench = await shared();
    const command = { command: "sleep 101 & yes", timeoutMs: 60_000 };
    await expect(bench.box.run(command, () => Promise.reject(new Error("full")), NEVER)).rejects.toThrow("full");
    const controller = new AbortController();
    const stuck = () => new Promise(() => controller.abort());
    expect(await bench.box.run(command, stuck, controller.signal)).toEqual({ exitCode: 137 });
    expect(await bench.sleepers()).toEqual([]);
  });

  test("a command ends with its shell, and what it leaves running can still write", async () => {
    const bench = await open();
    const busy = async () => (await bench.box.collect(bench.tree, bench.packs, 10)).busy;
    const other = await bench.begin("echo; sleep 100");
    expect(await busy()).toBe(false);
    const left = "until [ -e /tmp/go ]; do sleep 0.02; done; seq 100000 && seq 100000 >&2 && touch /tmp/lived";
    expect(await bench.sh(`(${left}) & echo done`)).toBe("done\n");
    expect(await busy()).toBe(true);
    expect(await bench.sh("touch /tmp/go; until [ -e /tmp/lived ]; do sleep 0.02; done")).toBe("");
    await until(async () => !(await busy()));
    await other.abort();
  });

  test("an abort kills the whole tree and spares every other", async () => {
    const bench = await open();
    await bench.sh(escapees(10));
    await bench.untilSleepers(five(10));
    const doomed = await bench.begin(`${escapees(20)}; echo; wait`);
    await bench.untilSleepers([...five(10), ...five(20)]);
    const later = await bench.begin("(setsid sleep 301 &); echo; sleep 302");
    await bench.box.spawn("server", { command: "(setsid sleep 401 &); sleep 402" });
    await bench.untilSleepers([...five(10), ...five(20), 301, 302, 401, 402]);
    expect(await doomed.abort()).toEqual({ exitCode: 137 });
    expect(await bench.sleepers()).toEqual([...five(10), 301, 302, 401, 402]);
    await later.abort();
    expect(await bench.sleepers()).toEqual([...five(10), 401, 402]);
  });

  test("a time-out kills the whole tree and says so", async () => {
    const bench = await shared();
    const result = await bench.run(`${escapees(50)}; sleep 506`, { timeoutMs: 400 });
    expect(result).toMatchObject({ exitCode: 137, limit: "time" });
    expect(await bench.sleepers()).toEqual([]);
  });

  test("an abort ends a fork bomb that starts a session at each step", async () => {
    const bench = await open({ limits: { processes: 48, cpus: 1 } });
    const step = `setsid -f bash -c "$B"`;
    const bomb = await bench.begin(`export B='${step} & ${step}; exec sleep 600'; exec 2>&1; eval "$B"`);
    expect(await bomb.abort()).toEqual({ exitCode: 137 });
    expect(await bench.box.rescan()).toEqual({ changed: false, busy: false });
    expect(await bench.sh("echo alive")).toBe("alive\n");
  });

  test("a failure at a limit names it and takes its tree along, and a later one does neither", async () => {
    const bench = await open({ limits: { processes: 56, diskBytes: 4 * MiB } });
    const filling = await bench.run("head -c 8000000 /dev/zero > big");
    expect(filling).toMatchObject({ exitCode: 1, limit: "disk" });
    expect(await bench.run("rm big; false")).toEqual({ exitCode: 1, stdout: "", stderr: "" });
    const forking = await bench.run("exec sh -c 'echo $$; while :; do sleep 600 & done'");
    expect(forking).toMatchObject({ limit: "processes" });
    expect(await bench.run("sleep 700 & false")).toEqual({ exitCode: 1, stdout: "", stderr: "" });
    await bench.untilSleepers([700]);

    // What a successful command left is cleared away once it is in another's way.
    await bench.sh("for n in {1..30}; do sleep 800 & done");
    expect(await bench.run("exec sh -c 'while :; do sleep 600 & done'")).toMatchObject({ limit: "processes" });
    expect(await bench.sleepers()).toEqual([700]);
  });

  test("a command that takes all the memory is told so", async () => {
    const bench = await open({ limits: { memoryBytes: 256 * MiB } });
    const outcome = await bench.run("head -c 1000000000 /dev/zero | tail").catch((error) => error);
    // Where the limit is on the sandbox as a whole, the whole of it dies.
    if (bench.box.isDead) expect(outcome.message).toContain("codeSandbox.memoryBytes");
    else {
      expect(outcome).toMatchObject({ exitCode: 137, limit: "memory" });
      expect(await bench.run("false")).toEqual({ exitCode: 1, stdout: "", stderr: "" });
    }
  });

  test("the OOM killer prefers a command to the supervisor", async () => {
    const bench = await shared();
    // The supervisor has the command's score while it starts it, and sends stdin only after.
    const scores = await bench.sh("cat - /proc/{$$,$PPID}/oom_score_adj", { stdin: Buffer.from(" ") });
    const [command, supervisor] = scores.split("\n").map(Number);
    expect([command, supervisor < command]).toEqual([1000, true]);
  });

  test("the supervisor is not named node, and outlives polite signals", async () => {
    const bench = await shared();
    expect(await bench.sh("cat /proc/$PPID/comm /proc/$PPID/cmdline")).toMatch(/^supervisor\nsupervisor\0+$/);
    await bench.sh("for signal in TERM INT HUP USR1; do kill -$signal $PPID; done");
    expect(await bench.sh("echo alive")).toBe("alive\n");
  });

  test("commands fail with the cause once the sandbox has died", async () => {
    const bench = await open();
    const death = {
      name: "DormouseError",
      code: "unavailable",
      message: expect.stringContaining("code sandbox ended"),
    };
    await expect(bench.run("kill -KILL $PPID; sleep 100")).rejects.toMatchObject(death);
    expect(bench.box.isDead).toBe(true);
    expect(await bench.box.exited).toMatchObject({ cause: "crash" });
    await expect(bench.box.ping()).rejects.toMatchObject(death);
  });

  test("a background process keeps the tails of its output, and its exit code", async () => {
    const { box } = await shared();
    expect(await box.inspect("nobody")).toBeUndefined();
    await box.stop("nobody");
    await box.spawn("counter", { command: "seq 100000; echo $A >&2; exit 4", env: { A: "é" } });
    await until(async () => !(await box.inspect("counter")).running);
    const { stdout, ...rest } = await box.inspect("counter");
    expect(rest).toEqual({ running: false, exitCode: 4, stderr: "é\n" });
    expect([stdout.length, stdout.slice(-13)]).toEqual([65_536, "99999\n100000\n"]);
  });

  test("stop asks first and then kills the whole tree, and a name is replaced", async () => {
    const bench = await open();
    const { box } = bench;
    await box.spawn("server", { command: "sleep 100" });
    await Promise.all([1, 2].map(() => box.spawn("server", { command: "sleep 101" })));
    await bench.untilSleepers([101]);
    // With no command running, as a stray that appears during one is taken to be that command's.
    await box.spawn("server", { command: `trap 'echo bye; exit 7' TERM; ${escapees(20)}; echo up; wait` });
    await until(async () => (await box.inspect("server")).stdout === "up\n");
    await bench.untilSleepers(five(20));
    await bench.sh("env -i setsid -f sh -c 'touch /tmp/up; exec sleep 301'; until [ -e /tmp/up ]; do sleep 0.02; done");
    await box.stop("server");
    expect(await box.inspect("server")).toMatchObject({ running: false, exitCode: 7, stdout: "up\nbye\n" });
    expect(await bench.sleepers()).toEqual([301]);
  });
});
