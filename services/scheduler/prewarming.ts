import { setTimeout as sleep } from "node:timers/promises";
import type { Redis } from "ioredis";
import { isUnavailable } from "../../libs/bus/retry.ts";
import { decided } from "../../libs/platform/decisions.ts";
import { defineScript, partitionPrefix } from "../../libs/platform/redis.ts";
import type { PrewarmRun, Timetable } from "../../libs/platform/timetable.ts";
import { type Address, partitionOf } from "../../libs/protocol/address.ts";
import type { Partition, Shared } from "./partition.ts";

const TICK_MS = 250;
const WAKES_AT_ONCE = 32;

interface Prewarming extends Shared {
  redis: Redis;
  timetable: Timetable;
  held: Map<number, Partition>;
}

const nameOf = ({ agentPath, plan, runAt }: PrewarmRun): string => `${agentPath}:${runAt}:${plan.name}`;

/**
 * Wakes the sessions of each run, partition by partition. A mark in Redis follows the wakes, so the partition's next
 * holder repeats a run only if it was cut short. Nodes keep the sessions awake and raise their pools by themselves.
 */
export function startPrewarming(options: Prewarming): void {
  const { redis, timetable, held, partitions, nodes, hasQueue, log } = options;
  const mark = defineScript(redis, new URL("lua/prewarmed.lua", import.meta.url));
  /** For each run in force, its sessions in the partitions that are not known to be done. */
  let left = new Map<string, Map<number, Address[]>>();

  function sharesOf({ agentPath, sessions }: PrewarmRun): Map<number, Address[]> {
    // This one announces the run, also if it has none of its sessions.
    const shares = new Map<number, Address[]>([[partitionOf(agentPath, partitions), []]]);
    for (const address of sessions) {
      const partition = partitionOf(address, partitions);
      if (!shares.get(partition)?.push(address)) shares.set(partition, [address]);
    }
    return shares;
  }

  /** Takes those that it wakes out of `sessions`. Gives whether the partition is done. */
  async function carryOut(run: PrewarmRun, number: number, sessions: Address[]): Promise<boolean> {
    const partition = held.get(number);
    if (!partition) return false;
    const key = `${partitionPrefix(number)}prewarmed:${nameOf(run)}`;
    if (await mark<number>(key, 0)) return true;
    while (sessions.length > 0) {
      // Sessions that have work come first.
      if (hasQueue() || nodes.open.length === 0 || held.get(number) !== partition) return false;
      const group = sessions.splice(0, WAKES_AT_ONCE);
      const woken = await Promise.all(group.map((address) => partition.wake(address, "prewarm")));
      sessions.push(...group.filter((_, index) => !woken[index]));
    }
    const { agent, agentPath, plan, runAt } = run;
    const wasMarked = await mark<number>(key, Math.ceil(plan.forMs));
    if (!wasMarked && number === partitionOf(agentPath, partitions)) {
      const times = { run_at: new Date(runAt).toISOString(), until: new Date(runAt + plan.forMs).toISOString() };
      const about = { tenant: agent.tenant, agent: agent.manifest.name, name: plan.name, ...times };
      decided(options, { type: "agent.prewarmed", reason: "cron", ...about });
    }
    return true;
  }

  async function tick(): Promise<void> {
    const runs = timetable.runs();
    left = new Map(runs.map((run) => [nameOf(run), left.get(nameOf(run)) ?? sharesOf(run)]));
    if (hasQueue() || nodes.open.length === 0) return;
    for (const run of runs) {
      const shares = left.get(nameOf(run)) as Map<number, Address[]>;
      for (const [number, sessions] of shares) if (await carryOut(run, number, sessions)) shares.delete(number);
    }
  }

  void (async () => {
    for (;;) {
      await sleep(TICK_MS);
      await tick().catch((err) => isUnavailable(err) || log.error({ err }, "prewarming failed"));
    }
  })();
}
