import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "esbuild";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { digestOf } from "../../libs/protocol/task-key.ts";
import { onEachDriver } from "../support/code-sandboxes.ts";

let folder;
beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), "dormouse-lies-"));
  const entryPoints = [join(import.meta.dirname, "../support/lying-supervisor.ts")];
  await build({ entryPoints, outfile: join(folder, "liar.cjs"), bundle: true, platform: "node" });
});
afterAll(() => rm(folder, { recursive: true }));

const FOLDER = { kind: "folder", mode: 0o755 };
const HASH = digestOf("claimed");
const file = (...sizes) => ({ kind: "file", mode: 0, mtime: 0, pieces: sizes.map((size) => [HASH, size, "", 0]) });
const scanOf = (...changes) => `scan: () => (${JSON.stringify({ changes, more: false, busy: false, unsure: false })})`;
const times = (count, statement) => `for (let n = 1; n <= ${count}; n++) ${statement}`;

const collect = (bench) => bench.collect(100);
const run = (bench) =>
  bench.box.run({ command: "", timeoutMs: 60_000 }, () => new Promise(() => {}), AbortSignal.any([]));

const LIES = [
  ["bytes that are no frame", `run() { channel.write("not a frame at all") }`, run],
  ["an unknown message", `run() { send({ type: "other" }) }`, run],
  ["an answer to nothing", `run() { send({ type: "answer", id: 999, answer: null }) }`, run],
  ["an impossible exit code", "run: () => ({ exitCode: -1 })", run],
  [
    "output without credit",
    `run({ stdout }) { ${times(100, `send({ type: "data", lane: stdout, data: Buffer.alloc(65536) })`)} }`,
    run,
  ],
  ["endless connections", `run() { ${times(1000, `send({ type: "connection", lane: -n })`)} }`, run],
  [
    "overlong logs",
    "inspect: () => ({ stdout: Buffer.alloc(70000), stderr: Buffer.alloc(0) })",
    ({ box }) => box.inspect("a"),
  ],
  ["a path that leads outside", scanOf(["../a", FOLDER]), collect],
  ["an artifact", scanOf([".dormouse-artifacts", FOLDER]), collect],
  ["a path beneath a link", scanOf(["a", { kind: "link", target: "/" }], ["a/b", FOLDER]), collect],
  ["a file in a folder that it removes", scanOf(["a", FOLDER], ["a/b", file()], ["a", null]), collect],
  ["a piece in a pack of its choice", scanOf(["a", { ...file(), pieces: [[HASH, 1, HASH, 0]] }]), collect],
  ["a short piece within a file", scanOf(["a", file(1, 1)]), collect],
  ["more bytes than its disk holds", scanOf(["a", file(...Array(100).fill(512 * 1024))]), collect],
  ["too many files", scanOf(...Array.from({ length: 101 }, (_, index) => [`${index}`, FOLDER])), collect],
  [
    "a scan without end",
    `n: 0, scan() { return this.nextPage() },
     nextPage() { return { changes: Array.from({ length: 1000 }, () => ["x".repeat(240) + this.n++, null]), more: true, busy: false, unsure: false } }`,
    collect,
  ],
  ["more bytes than were asked for", `${scanOf(["a", file(1)])}, read: () => [Buffer.alloc(2)]`, collect],
  ["a wrong fingerprint", `${scanOf()}, fingerprint: () => "other"`, ({ box }) => box.rescan()],
];

onEachDriver(({ name, open }) => {
  async function liar(LIES) {
    const bench = await open({ script: join(folder, "liar.cjs") });
    bench.box.onConnection = () => {};
    bench.box.configure({ exclude: [], env: { LIES } });
    return bench;
  }

  // The checks are the node's own, so one lie is enough to show that each slower driver ends the sandbox.
  test.each(name === "bubblewrap" ? LIES : LIES.slice(0, 1))(
    "a supervisor is destroyed for %s",
    async (_, lies, act) => {
      const bench = await liar(lies);
      await expect(act(bench)).rejects.toMatchObject({ name: "DormouseError", code: "unavailable" });
      expect(bench.box.isDead).toBe(true);
      const detail = expect.stringMatching(/^(broke the protocol|told of|sent other bytes|has other files)/);
      expect(await bench.box.exited).toMatchObject({ cause: "crash", detail });
    },
  );

  test("a stored file has the hash of its bytes, whatever was claimed", async () => {
    const bench = await liar(`${scanOf(["a", file(7)])}, read: () => [Buffer.from("instead")],
      pin: () => ({ mode: 0, mtime: 0, size: 7 }), amend: () => null`);
    expect(await bench.collect()).toEqual(["a"]);
    expect(await bench.stored("a")).toBe("instead");
  });

  test("a supervisor that never answers is destroyed, but not for time spent paused", async () => {
    vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
    onTestFinished(() => void vi.useRealTimers());
    const { box } = await liar("");
    const stopped = expect(box.stop("a")).rejects.toThrow("stopped answering");
    await box.pause();
    vi.advanceTimersByTime(60_000);
    await box.resume();
    vi.advanceTimersByTime(29_000);
    await box.ping();
    vi.advanceTimersByTime(2000);
    await stopped;
  });

  test("a script that dies as it starts is reported", async () => {
    await expect(open({ script: import.meta.filename })).rejects.toThrow(/as it started.*SyntaxError/s);
  });
});
