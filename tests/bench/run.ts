/** `npm run bench`: gets what the measurement needs while there is a network, then runs it without one. */

import { mkdir, mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import { cacheDir, cachedFolder } from "../../libs/local/programs-cache.ts";
import { messageOf } from "../../libs/protocol/errors.ts";
import { startMinio } from "../support/minio.ts";
import { installNode24 } from "../support/node-24.ts";
import { runOffline } from "./offline.ts";
import { parseOptions } from "./options.ts";
import { SYSTEMS } from "./systems/index.ts";
import { WORKLOADS } from "./workloads/index.ts";
import { starterOf } from "./workloads/workload.ts";

/** Restate's SDK needs it. */
const OLDEST_NODE = 22;

async function suitableNode(): Promise<string> {
  if (Number.parseInt(process.versions.node, 10) >= OLDEST_NODE) return process.execPath;
  return join(await cachedFolder("node-24", installNode24), "bin/node");
}

/** Whether a chosen workload is for it, and it can run here. */
function takesPart(name: string): boolean {
  if (!options.workloads.some((workload) => starterOf(SYSTEMS[name], WORKLOADS[workload]))) return false;
  const obstacle = SYSTEMS[name].obstacle?.();
  if (obstacle) console.warn(`Leaving out ${SYSTEMS[name].title}: ${obstacle}`);
  return !obstacle;
}

const options = parseOptions();
options.systems = options.systems.filter(takesPart);
// Not in /tmp, which may be memory, where a sync costs nothing.
await mkdir(cacheDir(), { recursive: true });
const scratch = await mkdtemp(join(cacheDir(), "bench-"));
try {
  const node = options.node ?? (await suitableNode());
  for (const name of options.systems) await SYSTEMS[name].install?.();
  // Its first start fetches it.
  if (options.workloads.some((name) => WORKLOADS[name].needsComputers)) await (await startMinio(scratch)).stop();
  const measure = join(import.meta.dirname, "measure.ts");
  process.exitCode = await runOffline([node, "--import", "tsx", measure, scratch, JSON.stringify(options)]);
} catch (error) {
  console.error(`error: ${messageOf(error)}`);
  process.exitCode = 1;
} finally {
  await rm(scratch, { recursive: true, force: true, maxRetries: 5 });
}
