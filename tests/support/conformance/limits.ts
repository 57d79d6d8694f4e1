import { afterEach, describe, expect, test } from "vitest";
import { LIMITS, MiB, PATIENCE } from "./harness.ts";

const FILL_HEAP = "for (const kept = []; ; ) kept.push({ text: String(Math.random()) });";
// Ends by itself, so that a broken limit fails the test and not the machine.
const FILL_BUFFERS = `
  for (globalThis.kept = []; kept.length < 768; await new Promise((resolve) => setTimeout(resolve, 1)))
    kept.push(Buffer.alloc(2 ** 20, 1));
  await new Promise((resolve) => setTimeout(resolve, 10000));`;
const COUNT_THREADS = `
  const { Worker } = require("node:worker_threads");
  for (let count = 0; count < 64; count++)
    if ((await attempt(() => once(new Worker("setInterval(() => {}, 1e6)", { eval: true }), "online"))) === "ERR_WORKER_INIT_FAILED")
      return fs.readdirSync("/proc/self/task").length;`;
const COUNT_PROCESSES = `
  for (let count = 0; count < 1000; count++)
    if ((await attempt(() => once(spawn("sleep", ["600"], { stdio: "ignore" }), "spawn"))) === "EAGAIN") return count;`;

export function limitCases({ subject, kind, start, ask }) {
  const endOf = async (body, limits) => (await (await start({ limits })).ask(body))?.exit;

  test("reports the memory and the CPU time that it uses", async () => {
    const sandbox = await start({ limits: { memoryBytes: 512 * MiB } });
    await sandbox.ask(`
      globalThis.kept = Buffer.alloc(${100 * MiB}, 1);
      while (process.cpuUsage().user < 200_000);
      return true;`);
    const { memoryBytes, cpuMs } = await sandbox.usage();
    expect(memoryBytes).toBeGreaterThan(100 * MiB);
    expect(memoryBytes).toBeLessThan(400 * MiB);
    expect(cpuMs).toBeGreaterThan(100);
  });

  describe("while its neighbour stays well,", () => {
    afterEach(async () => expect(await ask(`fs.writeFileSync("/tmp/well", "well"); return "well";`)).toBe("well"));

    test.each(kind === "code" ? ["/tmp", "/workspace", "/dev/shm"] : ["/tmp"])(
      "fills %s to the disk limit",
      async (folder) => {
        const [outcome, size] = await (await start()).ask(`
        const outcome = await attempt(() => fs.writeFileSync("${folder}/big", Buffer.alloc(${2 * LIMITS.diskBytes})));
        return [outcome, fs.statSync("${folder}/big").size];`);
        expect([outcome, size]).toEqual(["ENOSPC", LIMITS.diskBytes]);
      },
    );

    test.each([
      ["objects", FILL_HEAP],
      ["Buffers", FILL_BUFFERS],
    ])("ends if its script fills its memory with %s", async (_what, body) => {
      expect(await endOf(body, { memoryBytes: 128 * MiB })).toMatchObject({ cause: "memory" });
    });

    test("loses a process that fills its memory", async () => {
      const sandbox = await start();
      const answer = await sandbox.ask(
        `return once(startNode(["-e", \`(async () => {${FILL_BUFFERS}})()\`]), "exit");`,
      );
      if (!subject.countsHits) return expect(answer.exit).toMatchObject({ cause: "memory" });
      expect(answer).toEqual([null, "SIGKILL"]);
      expect(await sandbox.limitHits()).toEqual({ memory: 1, processes: 0 });
      expect(await sandbox.ask("return 'alive';")).toBe("alive");
    });

    test("stops threads at the process limit", async () => {
      const sandbox = await start({ limits: { memoryBytes: 1024 * MiB, processes: 20 } });
      expect(await sandbox.ask(COUNT_THREADS)).toBeLessThanOrEqual(20);
    });

    test.runIf(subject.wasThrottled)("is throttled when busy", async () => {
      const sandbox = await start({ limits: { cpus: 0.25 } });
      void sandbox.ask("for (;;);");
      await expect.poll(() => subject.wasThrottled(sandbox.id), PATIENCE).toBe(true);
    });

    if (kind === "agent")
      test("may make far more garbage than its memory holds", async () => {
        const churn = "let last; for (let i = 0; i < 500; i++) last = new Array(2 ** 17).fill(i); return last[0];";
        expect(await (await start()).ask(churn)).toBe(499);
      });

    if (kind === "code") {
      test("stops processes at the process limit, and lives on", async () => {
        const sandbox = await start({ limits: { memoryBytes: 1024 * MiB, processes: 128 } });
        const count = await sandbox.ask(COUNT_PROCESSES);
        expect(count).toBeLessThan(128);
        expect(count).toBeGreaterThan(100);
        expect(await sandbox.limitHits()).toEqual({ memory: 0, processes: subject.countsHits ? 1 : 0 });
      });

      test("counts the workspace as memory", async () => {
        const fill = `
          for (let i = 0; i < 512; i++) fs.appendFileSync("big", Buffer.alloc(2 ** 20, 1));
          await new Promise((resolve) => setTimeout(resolve, 10000));`;
        expect(await endOf(fill, { diskBytes: 512 * MiB })).toMatchObject({ cause: "memory" });
      });
    }
  });

  test("refuses a limit that would be no limit", async () => {
    await expect(start({ limits: { diskBytes: 0 } })).rejects.toThrow(/diskBytes must be a whole number of at least/);
  });
}
