import fc from "fast-check";
import { until } from "../support/fleet.ts";
import { kill } from "./processes.ts";

/** How many calls the recording server takes between a restart and the next kill. */
const CALLS_BETWEEN_KILLS = { min: 20, max: 70 };

/**
 * Kills each of `victims` in a seeded order, paced by the recording server's calls rather than by time. A kill is
 * made while a tool's POST is unanswered, and later calls wait for the restart, so the work cannot end before the kills.
 */
export function startKiller({ fleet, logs, sandboxPids }, agent, victims, seed) {
  const [order] = fc.sample(fc.shuffledSubarray(victims, { minLength: victims.length }), { seed, numRuns: 1 });
  const gaps = fc.sample(fc.noBias(fc.integer(CALLS_BETWEEN_KILLS)), { seed, numRuns: victims.length });
  const killed = [];
  let calls = 0;
  let restarting: Promise<void> | undefined;

  async function killSandbox() {
    const pid = sandboxPids(agent).at(-1);
    process.kill(pid, "SIGKILL");
    await until(() => logs.some(({ level, fields }) => level === "warn" && fields.sandbox_pid === pid));
    killed.push("sandbox");
  }

  async function killAndRestart(victim) {
    const member = fleet.services[victim]?.[0] ?? fleet[victim];
    if ((await kill(member)) === "SIGKILL") killed.push(victim);
    await member.restart();
  }

  return {
    /** Those that really died of the signal, in order. */
    killed,
    async beforeAnswer(kind) {
      if (restarting) return restarting;
      if (order.length === 0 || ++calls < gaps[0] || kind !== "tool") return;
      calls = 0;
      gaps.shift();
      const victim = order.shift();
      restarting = (victim === "sandbox" ? killSandbox() : killAndRestart(victim)).then(() => {
        restarting = undefined;
      });
    },
  };
}
