import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, inject, onTestFinished } from "vitest";
import { openDriver } from "../../libs/sandbox/drivers.ts";
import { FileTree } from "../../libs/session/file-tree.ts";
import { CodeSandbox } from "../../libs/workspace/code-sandbox.ts";
import { readWhole } from "../../libs/workspace/packs.ts";
import { until } from "./fleet.ts";
import { memoryPacks } from "./memory-packs.ts";

export const MiB = 1024 * 1024;
const SUPERVISOR = join(import.meta.dirname, "../../dist/code-guest.cjs");
const LIMITS = { memoryBytes: 512 * MiB, cpus: 2, processes: 256, diskBytes: 32 * MiB };

/** A code sandbox with a tree and packs, driven as a session drives it. */
class Bench {
  constructor(box, { tree = new FileTree(), packs = memoryPacks() }) {
    Object.assign(this, { box, tree, packs });
  }

  async run(command, { signal = new AbortController().signal, ...options } = {}) {
    const chunks = { stdout: [], stderr: [] };
    const onOutput = (stream, data) => void chunks[stream].push(data);
    const result = await this.box.run({ command, timeoutMs: 60_000, ...options }, onOutput, signal);
    return { ...result, stdout: `${Buffer.concat(chunks.stdout)}`, stderr: `${Buffer.concat(chunks.stderr)}` };
  }

  /** The output of a command that must succeed. */
  async sh(command, options) {
    const result = await this.run(`set -e\n${command}`, options);
    expect(result, command).toMatchObject({ exitCode: 0 });
    return result.stdout;
  }

  /** Resolves once the command has printed something. */
  async begin(command) {
    const controller = new AbortController();
    let ended;
    await new Promise((resolve, reject) => {
      ended = this.box.run({ command, timeoutMs: 60_000 }, () => resolve(), controller.signal);
      ended.then((result) => reject(new Error(`it ended in silence: ${JSON.stringify(result)}`)), reject);
    });
    return {
      ended,
      abort() {
        controller.abort();
        return ended;
      },
    };
  }

  until(condition) {
    return until(async () => (await this.run(condition)).exitCode === 0, condition);
  }

  /** The arguments of each `sleep` that is alive, which tests use as names. */
  async sleepers() {
    const listing = await this.sh(
      `for p in /proc/[0-9]*; do mapfile -d '' a < $p/cmdline || :; echo "\${a[*]}"; a=; done`,
    );
    return [...listing.matchAll(/^sleep (\d{3,})$/gm)].map(([, name]) => Number(name)).sort();
  }

  untilSleepers(names) {
    return until(async () => `${await this.sleepers()}` === `${names}`, `the sleepers to be ${names}`);
  }

  /** Gives the paths that changed, with a minus before those that were removed. */
  async collect(maxFiles = 10_000) {
    const { changes } = await this.box.collect(this.tree, this.packs, maxFiles);
    this.tree.apply(changes);
    return changes.map(([path, entry]) => (entry ? path : `-${path}`)).sort();
  }

  restore() {
    return this.box.restore(this.tree, this.packs);
  }

  async stored(path) {
    return `${await readWhole(this.packs, this.tree.get(path).pieces)}`;
  }
}

/** Declares the tests once for each driver. `open` gives a sandbox for one test, and `shared` one for them all. */
export function onEachDriver(declare) {
  const engine = inject("engine");
  describe.each(engine ? ["bubblewrap", "docker", "gvisor"] : ["bubblewrap"])("%s", (name) => {
    let driver;
    let shared;
    beforeAll(async () => {
      const settings = { docker: { ...engine, gvisorRuntime: "runsc" }, rootFolders: {} };
      driver = await openDriver(name, settings, { warn() {} });
    });
    afterAll(async () => shared && close(await shared));

    async function start({ script = SUPERVISOR, limits: lowered, ...session } = {}) {
      const limits = { ...LIMITS, ...lowered };
      return new Bench(await CodeSandbox.open(await driver.start({ kind: "code", script, limits }), limits), session);
    }
    async function close({ box }) {
      box.destroy();
      await box.exited;
    }
    declare({
      name,
      shared: () => (shared ??= start()),
      async open(options) {
        const bench = await start(options);
        onTestFinished(() => close(bench));
        return bench;
      },
    });
  });
}
