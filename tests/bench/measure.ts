/** The load generator. run.ts starts it in a network namespace, and the systems are its children. */

import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Conversation } from "./conversation.ts";
import { runLoad } from "./load.ts";
import type { Options } from "./options.ts";
import { printHeading, printSummary, printTrial, type Trial } from "./report.ts";
import { stopEngine } from "./systems/engine.ts";
import { SYSTEMS } from "./systems/index.ts";
import type { Running } from "./systems/system.ts";
import { WORKLOADS } from "./workloads/index.ts";
import { type Figure, type Scale, starterOf } from "./workloads/workload.ts";

const QUICK_FRACTION = 1 / 20;
const WARM_UP = { lanes: 16, count: 5000 };

const scratch = process.argv[2];
const options: Options = JSON.parse(process.argv[3]);
const fraction = options.quick ? QUICK_FRACTION : 1;
const scale: Scale = {
  of: (amount) => Math.ceil(amount * fraction),
  loadMs: (usual) => (options.seconds ? options.seconds * 1000 : usual * fraction),
};

/** The same number of turns for every system, so that none is measured before its JIT has settled. */
async function warmUp(system: Running): Promise<void> {
  const conversations = Conversation.many(system, WARM_UP.lanes);
  await runLoad({ ...WARM_UP, count: scale.of(WARM_UP.count) }, (lane) => conversations[lane].chat());
}

async function measureAlone(systemName: string, workload: string): Promise<Figure[]> {
  const folder = await mkdtemp(join(scratch, `${systemName}-`));
  const env = options.nodeOptions ? { NODE_OPTIONS: options.nodeOptions } : {};
  const system = (await starterOf(SYSTEMS[systemName], WORKLOADS[workload])(folder, env)) as Running;
  try {
    if (options.nodeOptions) console.log(...(system.processes?.() ?? []).map(({ name, pid }) => `${name}=${pid}`));
    Conversation.startOver();
    if (system.turn) await warmUp(system);
    return await WORKLOADS[workload](system, scale);
  } finally {
    await system.stop();
    await rm(folder, { recursive: true, force: true });
  }
}

printHeading(options);
const trials: Trial[] = [];
for (const workload of options.workloads) {
  for (let run = 1; run <= options.runs; run++) {
    for (const system of run % 2 ? options.systems : options.systems.toReversed()) {
      if (!starterOf(SYSTEMS[system], WORKLOADS[workload]) || WORKLOADS[workload].only?.includes(system) === false)
        continue;
      try {
        const trial = { workload, system, run, figures: await measureAlone(system, workload) };
        trials.push(trial);
        printTrial(trial);
      } catch (error) {
        console.error(`${workload} failed on ${system}:`, error);
        process.exitCode = 1;
      }
    }
  }
}
await stopEngine();
for (const group of Map.groupBy(trials, ({ workload }) => WORKLOADS[workload].needsComputers).values())
  printSummary(
    group,
    options.systems.filter((name) => starterOf(SYSTEMS[name], WORKLOADS[group[0].workload])),
  );
if (options.json) await writeFile(options.json, JSON.stringify({ node: process.version, options, trials }, null, 2));
