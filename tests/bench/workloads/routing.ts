import { runLoad } from "../load.ts";
import { deploy } from "../systems/dormouse-fleet.ts";
import { type Figure, latencyFigure, onlyDormouse } from "./workload.ts";

const WORKERS = 16;
const CUSTOMERS = 10_000;
const WARM_UP_MS = 1000;
/** The two kinds take turns, so that both meet the same machine. */
const ROUNDS = 10;
const ROUND_MS = 200;

/** A task that names a skill beside one that names its session, before and after the agent has many other sessions. */
export const routing = onlyDormouse(async ({ fleet, post }, scale) => {
  await deploy(fleet, "skilled");
  async function complete(path: string, fields = {}) {
    const task = await post(`${path}?wait=30s`, { ...fields, input: "" });
    if (task.status !== "completed") throw new Error(`a task did not complete: ${JSON.stringify(task)}`);
  }
  const plain = (session: number) => complete(`/v1/agents/skilled/sessions/${session}/tasks`);
  const kinds = Object.entries({ plain, routed: () => complete("/v1/tasks", { skill: "count" }) });

  async function compare(setting: string, lanes: number): Promise<Figure[]> {
    const latencies: number[][] = kinds.map(() => []);
    for (let round = 0; round < ROUNDS; round++) {
      for (const [index, [, send]] of kinds.entries())
        latencies[index].push(...(await runLoad({ lanes, ms: scale.of(ROUND_MS) }, send)).latenciesMs);
    }
    return kinds.map(([name], index) => latencyFigure(`${name}, ${setting}`, {}, latencies[index]));
  }

  for (const [, send] of kinds) await runLoad({ lanes: WORKERS, ms: scale.of(WARM_UP_MS) }, send);
  const figures = [...(await compare("one at a time", 1)), ...(await compare(`${WORKERS} at a time`, WORKERS))];
  await runLoad({ lanes: WORKERS, count: scale.of(CUSTOMERS) }, (_, index) => plain(WORKERS + index));
  return [...figures, ...(await compare(`among ${scale.of(CUSTOMERS)} sessions`, 1))];
});
