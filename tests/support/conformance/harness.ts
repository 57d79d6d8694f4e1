import { createInterface } from "node:readline";
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { openDriver } from "../../../libs/sandbox/drivers.ts";
import { ANSWERING_SCRIPT } from "./guest.ts";
import { startInNode } from "./node.ts";

export const MiB = 1024 * 1024;
export const LIMITS = { memoryBytes: 192 * MiB, cpus: 2, processes: 48, diskBytes: 4 * MiB };
export const PATIENCE = { timeout: 30_000 };

async function end(sandbox) {
  sandbox.destroy();
  await sandbox.exited;
}

/** Adds `ask`, which runs a function's body inside, and `sh`, which runs a shell line. Each gives `{ exit }` if the sandbox ends. */
function answering(sandbox) {
  let lines;
  async function ask(body) {
    lines ??= createInterface({ input: sandbox.channel })
      .on("error", () => {})
      [Symbol.asyncIterator]();
    sandbox.channel.write(`${JSON.stringify(body)}\n`);
    const exited = sandbox.exited.then((exit) => ({ exit }));
    const answer = lines.next().then(
      ({ value }) => (value ? JSON.parse(value) : exited),
      () => exited,
    );
    return Promise.race([answer, exited]);
  }
  const sh = (line) =>
    ask(`return spawnSync("sh", ["-c", "exec 2>&1\\n" + ${JSON.stringify(line)}]).stdout.toString().trim();`);
  return Object.assign(sandbox, { ask, sh });
}

/** Opens the subject's driver for the tests of this block, with one sandbox that they share as their `neighbour`. */
export function useSandboxes(subject, kind) {
  const specOf = (spec) => ({ kind, script: ANSWERING_SCRIPT, ...spec, limits: { ...LIMITS, ...spec?.limits } });
  const inNode = (spec) => startInNode(subject, specOf(spec));
  const launch = (spec, signal) => (subject.user ? inNode(spec) : harness.driver.start(specOf(spec), signal));
  async function forThisTest(starting) {
    const sandbox = answering(await starting);
    onTestFinished(() => end(sandbox));
    return sandbox;
  }
  const harness = {
    subject,
    kind,
    start: (spec, signal) => forThisTest(launch(spec, signal)),
    startInNode: (spec) => forThisTest(inNode(spec)),
    ask: (body) => harness.neighbour.ask(body),
  };
  beforeAll(async () => {
    harness.driver = await openDriver(subject.name, subject.settings, { warn() {} });
    harness.neighbour = answering(await launch());
  });
  afterAll(() => harness.neighbour && end(harness.neighbour));
  return harness;
}
