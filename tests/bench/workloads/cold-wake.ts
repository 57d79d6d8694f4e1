import { until } from "../../support/fleet.ts";
import { Conversation } from "../conversation.ts";
import { quantile } from "../load.ts";
import { nodeCounts } from "../systems/dormouse-fleet.ts";
import { cpuMicroseconds, totalOf } from "../usage.ts";
import { latencyFigure, onlyDormouse } from "./workload.ts";

const WAKES = 20;
const STATE_BYTES = 100_000;
/** So that a node keeps no sandbox and no agent's code. */
const SETTINGS = { DORMOUSE_SANDBOX_MIN_IDLE: "0", DORMOUSE_SANDBOX_REAP_TIME: "100ms" };

export const coldWake = onlyDormouse(async (system, scale) => {
  const { fleet } = system;
  await fleet.services["pool-manager"].pop().child.stop();
  await fleet.add("pool-manager", SETTINGS);
  const conversation = new Conversation(system);
  await conversation.append(STATE_BYTES);
  const latenciesMs: number[] = [];
  const cpuMs: number[] = [];
  const cpuSoFar = (): number => totalOf(cpuMicroseconds(system.processes())) / 1000;
  while (latenciesMs.length < scale.of(WAKES)) {
    await system.hibernate(conversation.id);
    await until(async () => {
      const { idle_sandboxes, used_sandboxes } = await nodeCounts(fleet);
      return idle_sandboxes + used_sandboxes === 0;
    });
    const cpuBefore = cpuSoFar();
    const startedAt = performance.now();
    await conversation.append();
    latenciesMs.push(performance.now() - startedAt);
    cpuMs.push(cpuSoFar() - cpuBefore);
  }
  return [
    {
      ...latencyFigure("Wake with 100 KB and no sandbox running", {}, latenciesMs),
      under: 300,
      breakdowns: { "CPU ms": { all: quantile(cpuMs, 0.5) } },
    },
  ];
});
