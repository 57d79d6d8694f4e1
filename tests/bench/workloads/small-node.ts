import type { LocalFleet } from "../../../libs/local/fleet.ts";
import { confineNode } from "../../support/confined-node.ts";
import { crowdOf, PINNED } from "../../support/crowd.ts";
import { clientOf, deploy, nodeCounts } from "../systems/dormouse-fleet.ts";
import { type Figure, latencyFigure, onlyDormouse } from "./workload.ts";

const NODE_BYTES = 1e9;
const SESSIONS = 20_000;
const STATE_BYTES = 200_000;
const LARGE = { bytes: 60e6, step: 10e6 };
/** Enough to bring the node to its threshold. */
const FILLING_SESSIONS = 3000;

type Crowd = ReturnType<typeof crowdOf>;

/** Fails at an OOM kill, a failed task, or a pinned session that has slept. */
async function onSmallNode(fleet: LocalFleet, count: number, measure: (crowd: Crowd) => Promise<Figure>) {
  const node = await confineNode(fleet, NODE_BYTES);
  try {
    await deploy(fleet, "crowd");
    const crowd = crowdOf(clientOf(fleet));
    const figure = await Promise.race([crowd.fill(count, STATE_BYTES).then(() => measure(crowd)), node.died]);
    if (node.wasKilled()) throw new Error("the kernel killed the node or a sandbox for its memory");
    for (const id of PINNED) if ((await crowd.storyOf(id)).length !== 1) throw new Error(`${id} has slept`);
    const peak = { "peak MB": { node: node.peakBytes() / 1e6 } };
    return [{ ...figure, breakdowns: { ...peak, sessions: { awake: (await nodeCounts(fleet)).awake_sessions } } }];
  } finally {
    await node.remove();
  }
}

export const smallNode = onlyDormouse(({ fleet }, scale) => {
  const count = scale.of(SESSIONS);
  const name = `1 GB node: a turn among ${count.toLocaleString("en-US")} sessions of 200 KB`;
  return onSmallNode(fleet, count, async (crowd) =>
    latencyFigure(name, {}, (await crowd.visit(count, count)).latenciesMs),
  );
});

export const largeOnFullNode = onlyDormouse(({ fleet }, scale) =>
  onSmallNode(fleet, scale.of(FILLING_SESSIONS), async (crowd) => {
    for (let bytes = 0; bytes < LARGE.bytes; bytes += LARGE.step) await crowd.grow("large", LARGE.step);
    await crowd.sessionOf("large").hibernate();
    const startedAt = performance.now();
    await crowd.grow("large", 0);
    return { name: "Full 1 GB node: wake with 60 MB", value: performance.now() - startedAt, unit: "ms", targets: {} };
  }),
);
