import { DormouseError } from "../protocol/errors.ts";
import type { AgentVersion } from "../protocol/manifest.ts";
import type { Deploy, DeployHistory } from "../protocol/registry.ts";

export const DEPLOYS_KEPT = 20;

export const NO_DEPLOYS: DeployHistory = { deploys: [], current: 0, rollbacks: [] };

const numbered = ({ deploys }: DeployHistory, wanted: number | undefined): Deploy | undefined =>
  deploys.find(({ number }) => number === wanted);

export const currentDeploy = (history: DeployHistory): Deploy | undefined => numbered(history, history.current);

/** Deploying the current version again leaves the history as it is. */
export function afterDeploy(history: DeployHistory, { version, manifest, deployedAt }: AgentVersion): DeployHistory {
  const current = currentDeploy(history);
  if (current?.version === version) return history;
  const number = (history.deploys[0]?.number ?? 0) + 1;
  const deploy = { number, version, at: deployedAt, stateVersion: manifest.stateVersion, previous: current?.number };
  // What was current stays, however old: it is where the next rollback goes.
  const dropped = history.deploys.length >= DEPLOYS_KEPT && history.deploys.findLast((old) => old !== current);
  return { ...history, current: number, deploys: [deploy, ...history.deploys.filter((old) => old !== dropped)] };
}

/** Goes to what was current before the current deploy, so it passes over deploys that were rolled back themselves. */
export function afterRollback(history: DeployHistory, id: string, version: string | undefined): DeployHistory {
  if (history.rollbacks.includes(id)) return history;
  const target =
    version === undefined
      ? numbered(history, currentDeploy(history)?.previous)
      : history.deploys.find((deploy) => deploy.version === version);
  if (target)
    return { ...history, current: target.number, rollbacks: [id, ...history.rollbacks].slice(0, DEPLOYS_KEPT) };
  const what = version === undefined ? "no earlier version" : `no version ${JSON.stringify(version)}`;
  throw new DormouseError("not_found", `the agent has ${what} among its last ${DEPLOYS_KEPT} deploys`);
}
