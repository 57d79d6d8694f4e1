import { setTimeout as sleep } from "node:timers/promises";
import { Conversation } from "../conversation.ts";
import type { Running } from "../systems/system.ts";
import { STALL_MS, STEP_LINE } from "../turns.ts";
import { latencyFigure, type Workload } from "./workload.ts";

const STEPS = 10;
const KILLED_STEP = 3;
const KILLS = 9;
/** So that each kill meets a system that has got over the one before. */
const REST_MS = 1000;

/** The time from the kill to the reply, which includes running the killed step again. */
async function killOnce(system: Running): Promise<number> {
  const conversation = new Conversation(system);
  await conversation.chat({ steps: STEPS });
  await sleep(REST_MS);

  const started: number[] = [];
  let kill: { at: number; done: Promise<void> } | undefined;
  system.onAgentLine = (line) => {
    const step = Number(STEP_LINE.exec(line)?.[1]);
    if (step) started.push(step);
    if (step === KILLED_STEP) kill ??= { at: performance.now(), done: system.killAgent() };
  };
  await conversation.chat({ steps: STEPS, stallIn: KILLED_STEP });
  const repliedAt = performance.now();
  await kill?.done;

  if (!kill || repliedAt - kill.at < STALL_MS) throw new Error(`the kill missed step ${KILLED_STEP}`);
  if (started.filter((step) => step < KILLED_STEP).length !== KILLED_STEP - 1)
    throw new Error(`a finished step ran again: ${started.join(", ")}`);
  return repliedAt - kill.at;
}

export const recovery: Workload = async (system, scale) => {
  const latenciesMs: number[] = [];
  while (latenciesMs.length < scale.of(KILLS)) latenciesMs.push(await killOnce(system));
  return [latencyFigure("W7 kill -9 to the reply", { restate: 2 }, latenciesMs)];
};
