import { confineNode } from "../../support/confined-node.ts";
import { crowdOf, PINNED } from "../../support/crowd.ts";
import { clientOf, deploy, nodeCounts } from "../systems/dormouse-fleet.ts";
import { type Figure, latencyFigure, onlyDormouse } from "./workload.ts";

const NODE_BYTES = 1e9;
const SESSIONS = 20_000;
const STATE_BYTES = 200_000;
const LARGE = { bytes: 60e6, step: 10e6 };

/** Fails at an OOM kill, a failed task, or a pinned session that has slept. */
export const smallNode = onlyDormouse(async ({ fleet }, scale) => {
  const node = await confineNode(fleet, NODE_BYTES);
  try {
    await deploy(fleet, "crowd");
    const crowd = crowdOf(clientOf(fleet));
    const count = scale.of(SESSIONS);
    await crowd.fill(count, STATE_BYTES);
    const { latenciesMs } = await crowd.visit(count, count);
    const { awake_sessions } = await nodeCounts(fleet);
    const peak: Figure = { name: "1 GB node: peak memory", value: node.peakBytes() / 1e6, unit: "MB", targets: {} };

    for (let bytes = 0; bytes < LARGE.bytes; bytes += LARGE.step) await crowd.grow("large", LARGE.step);
    await crowd.sessionOf("large").hibernate();
    const startedAt = performance.now();
    await crowd.grow("large", 0);
    const largeMs = performance.now() - startedAt;

    if (node.wasKilled()) throw new Error("the kernel killed the node or a sandbox for its memory");
    for (const id of PINNED) if ((await crowd.storyOf(id)).length !== 1) throw new Error(`${id} has slept`);
    return [
      latencyFigure(`1 GB node: a turn among ${count.toLocaleString("en-US")} sessions of 200 KB`, {}, latenciesMs),
      { ...peak, breakdowns: { sessions: { awake: awake_sessions } } },
      { name: "1 GB node: wake with 60 MB", value: largeMs, unit: "ms", targets: {} },
    ];
  } finally {
    await node.remove();
  }
});
