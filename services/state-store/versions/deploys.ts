import { partitionPrefix } from "../../../libs/platform/redis.ts";
import { afterDeploy, NO_DEPLOYS } from "../../../libs/policy/deploys.ts";
import { DEFAULT_MAX_WORKERS } from "../../../libs/policy/workers.ts";
import { partitionOf } from "../../../libs/protocol/address.ts";
import { errorOf, type Refusal } from "../../../libs/protocol/errors.ts";
import type { AgentVersion } from "../../../libs/protocol/manifest.ts";
import type { DeployHistory } from "../../../libs/protocol/registry.ts";
import { digestOf } from "../../../libs/protocol/task-key.ts";
import type { Scripts } from "../scripts.ts";
import { agentsPrefix, versionOf } from "./keys.ts";

export const COLLECTED: Refusal = { code: "unavailable", message: "the bundle was collected meanwhile: try again" };

/** An agent as it was read. A write that is based on it is refused once another has come between. */
export interface Deployed {
  current: AgentVersion | undefined;
  history: DeployHistory;
}

export async function readDeployed(scripts: Scripts, tenant: string, name: string): Promise<Deployed> {
  const [record, json] = await scripts.run<(Buffer | null)[]>("read-agent", agentsPrefix(tenant), name);
  const current = record ? versionOf(String(record)) : undefined;
  const history = json ? JSON.parse(String(json)) : NO_DEPLOYS;
  // A release that kept no history may have deployed it.
  return { current, history: current ? afterDeploy(history, current) : history };
}

/** A worker as scripts name it: they cannot tell an address's partition. */
export const workerName = ({ partitions }: Scripts, address: string): string =>
  `${partitionPrefix(partitionOf(address, partitions))} ${address}`;

/**
 * Stores the history and indexes the skills, and with `makeCurrent` makes the version the current one.
 * Gives the time of the deploy, or null if the agent has changed since `basis`.
 */
export async function writeDeployed(
  scripts: Scripts,
  basis: Deployed,
  { deployedAt: _, ...agent }: AgentVersion,
  history: DeployHistory,
  makeCurrent = true,
): Promise<number | null> {
  const { name, skills, workers } = agent.manifest;
  const named = [...new Set(workers?.sessions)].map((id) =>
    workerName(scripts, `${agent.tenant}.${name}.${Buffer.from(id).toString("base64url")}`),
  );
  const reply = await scripts.run<number | Buffer | null>(
    "register",
    agentsPrefix(agent.tenant),
    name,
    agent.version,
    makeCurrent ? JSON.stringify(agent) : "",
    basis.current?.deployedAt ?? 0,
    JSON.stringify(history),
    JSON.stringify({ max: workers?.max ?? DEFAULT_MAX_WORKERS, named }),
    skills.map(digestOf).join(" "),
  );
  if (!Buffer.isBuffer(reply)) return reply;
  throw errorOf(COLLECTED);
}
