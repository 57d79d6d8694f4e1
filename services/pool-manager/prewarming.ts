import { isUnavailable } from "../../libs/bus/retry.ts";
import type { PrewarmRun } from "../../libs/platform/timetable.ts";
import { messageOf } from "../../libs/protocol/errors.ts";
import type { Node } from "./awake-session.ts";

const TICK_MS = 500;
/** What a tick asks for lapses unless later ones ask again, so a run's end or a deploy needs no undoing. */
const LAPSE_MS = 4 * TICK_MS;

/** For each run in force: raises its pool of code sandboxes, and keeps its code loaded where its sessions are. */
export function startPrewarming({ timetable, sandboxes, versions, awake, log }: Node): void {
  /** Runs that are being seen to, or have failed and are not tried again. */
  let skipped = new Set<string>();
  const nameOf = ({ agent, agentPath, plan, runAt }: PrewarmRun): string =>
    `${agentPath} ${agent.deployedAt} ${runAt} ${plan.name}`;

  async function carryOut({ agent, agentPath, plan, sessions }: PrewarmRun): Promise<void> {
    if (plan.codeSandboxes > 0)
      await sandboxes.raiseCode(agent, {
        name: `${agentPath} ${plan.name}`,
        spares: plan.codeSandboxes,
        forMs: LAPSE_MS,
      });
    if ([...sessions].some((address) => awake.has(address))) await (await versions.get(agentPath, undefined)).warm();
  }

  setInterval(() => {
    const runs = timetable.runs();
    skipped = new Set(runs.map(nameOf).filter((name) => skipped.has(name)));
    for (const run of runs) {
      const name = nameOf(run);
      if (skipped.has(name)) continue;
      skipped.add(name);
      carryOut(run).then(
        () => skipped.delete(name),
        (error) => {
          if (isUnavailable(error)) skipped.delete(name);
          else
            log.warn(
              { tenant: run.agent.tenant, agent: run.agent.manifest.name, reason: messageOf(error) },
              "could not prewarm",
            );
        },
      );
    }
  }, TICK_MS).unref();
}
