import { setTimeout as sleep } from "node:timers/promises";
import { type Census, mayBeOf, type Process } from "./census.ts";

const GRACE_MS = 2000;
const POLL_MS = 5;
/** Other jobs' short-lived processes can keep a census unsure for ever. */
const MAX_UNSURE_ROUNDS = 20;

function signalGroups(processes: Process[], signal: NodeJS.Signals): void {
  for (const group of new Set(processes.map(({ group }) => group))) {
    try {
      process.kill(-group, signal);
    } catch {
      // It has ended by itself.
    }
  }
}

const treeOf = (census: Census, job: number): Process[] => census.count().filter((found) => mayBeOf(job, found));

/** A stopped process cannot fork, and keeps its place under the process limit, so even a fork bomb comes to rest. */
function freeze(census: Census, job: number): Process[] {
  const stopped = new Set<number>();
  for (let unsure = 0; ; ) {
    const tree = treeOf(census, job);
    const moving = tree.filter(({ pid }) => !stopped.has(pid));
    if (moving.length === 0 && (!census.isUnsure || ++unsure > MAX_UNSURE_ROUNDS)) return tree;
    signalGroups(moving, "SIGSTOP");
    for (const { pid } of moving) stopped.add(pid);
  }
}

/** Resolves once none of the job's processes is left. */
export async function killTree(census: Census, job: number): Promise<void> {
  for (let tree = freeze(census, job); tree.length > 0; tree = freeze(census, job)) {
    signalGroups(tree, "SIGKILL");
    await sleep(POLL_MS);
  }
}

export async function stopTree(census: Census, job: number): Promise<void> {
  signalGroups(treeOf(census, job), "SIGTERM");
  const deadline = performance.now() + GRACE_MS;
  while (performance.now() < deadline && treeOf(census, job).length > 0) await sleep(POLL_MS);
  await killTree(census, job);
}
