import { randomBytes, randomUUID } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { daemonWith, guestScript } from "./guest.ts";
import { MiB, PATIENCE } from "./harness.ts";
import { hostProcessesWith } from "./subjects.ts";

export function lifeCases(harness) {
  const { subject, start, startInNode, ask } = harness;
  const remainsOf = async ({ id }, marker = id) => [...hostProcessesWith(marker), ...(await subject.heldFor(id))];

  async function withDaemon(starting) {
    const [sandbox, marker] = [await starting, randomUUID()];
    await sandbox.ask(daemonWith(marker));
    expect(await remainsOf(sandbox, marker)).not.toEqual([]);
    return [sandbox, marker];
  }

  test("echoes bytes over the channel, whatever is written to stdout", async () => {
    const script = guestScript(`
      console.log("stray");
      for (const path of ["/dev/stdout", "/proc/1/fd/1"]) attempt(() => fs.writeFileSync(path, "stray"));
      channel.pipe(channel);`);
    const { channel } = await start({ script });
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

  test("reports a crash with the end of its stderr", async () => {
    const script = guestScript(`process.stderr.write("x".repeat(1e5) + "last words", () => process.exit(7));`);
    const { cause, detail, stderr } = await (await start({ script })).exited;
    expect([cause, detail]).toEqual(["crash", "exited with code 7"]);
    expect(stderr).toMatch(/^x{1000,10000}last words$/);
  });

  test("stops every process while it is paused", async () => {
    const sandbox = await start();
    const tick = `setInterval(() => require("fs").appendFileSync("/tmp/ticks", Date.now() + " "), 5); console.log();`;
    await sandbox.ask(`await once(startNode(["-e", \`${tick}\`], { detached: true, stdio: "pipe" }).stdout, "data");`);
    await sandbox.pause();
    // gVisor's clock only follows the host's.
    const from = Date.now() + 30;
    await sleep(200);
    const to = Date.now() - 30;
    await sandbox.resume();
    const ticks = () =>
      sandbox.ask(`return fs.readFileSync("/tmp/ticks", { encoding: "utf8", flag: "a+" }).split(" ").map(Number);`);
    await expect.poll(async () => Math.max(...(await ticks())), PATIENCE).toBeGreaterThan(to);
    expect((await ticks()).filter((time) => time > from && time < to)).toEqual([]);
  });

  const ENDINGS = [
    ["destroy", "destroyed", (sandbox) => sandbox.destroy()],
    ["destroy while paused", "destroyed", (sandbox) => sandbox.pause().then(() => sandbox.destroy())],
    [
      "SIGKILL",
      "crash",
      ({ id, pid }) => (pid ? process.kill(pid, "SIGKILL") : subject.docker.getContainer(id).kill()),
    ],
  ];
  test.each(ENDINGS)("%s leaves nothing", async (_how, cause, end) => {
    const [sandbox, marker] = await withDaemon(start());
    await end(sandbox);
    expect(await sandbox.exited).toMatchObject({ cause });
    expect(await remainsOf(sandbox, marker)).toEqual([]);
    await expect.poll(() => sandbox.channel.destroyed, PATIENCE).toBe(true);
  });

  test("dies with its node, and what it held is released", async () => {
    const [sandbox, marker] = await withDaemon(startInNode());
    sandbox.node.kill("SIGKILL");
    await expect.poll(() => remainsOf(sandbox, marker), PATIENCE).toEqual([]);
  });

  test("is removed by the next node if its own dies while it is paused, and a live node's is not", async () => {
    const [[sandbox, marker], live] = await Promise.all([withDaemon(startInNode()), startInNode()]);
    await Promise.all([sandbox.pause(), live.pause()]);
    sandbox.node.kill("SIGKILL");
    await expect.poll(() => harness.driver.prepare().then(() => remainsOf(sandbox, marker)), PATIENCE).toEqual([]);
    await live.resume();
    expect([await live.ask("return 'alive';"), await ask("return 'alive';")]).toEqual(["alive", "alive"]);
  });

  // These need the driver in the test's own process.
  if (subject.user) return;

  test("ends a guest that lives on without its channel", async () => {
    const sandbox = await start();
    await sandbox.ask("setInterval(() => {}, 1e6);");
    sandbox.channel.destroy(new Error("broken"));
    expect(await sandbox.exited).toMatchObject({ cause: "crash" });
  });

  test("can be destroyed while its script starts", async () => {
    for (const delay of subject.docker ? [0, 20] : [0, 1, 2, 4, 6, 8, 12, 16]) {
      const sandbox = await start();
      setTimeout(() => sandbox.destroy(), delay);
      expect(await sandbox.exited).toMatchObject({ cause: "destroyed" });
      expect(await subject.heldFor(sandbox.id)).toEqual([]);
    }
  });

  test("does not start once aborted", async () => {
    const abort = new AbortController();
    const starting = start({}, abort.signal);
    abort.abort(new Error("no longer needed"));
    await expect(starting).rejects.toThrow("no longer needed");
  });
}
