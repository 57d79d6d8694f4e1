import { fleetKey, rethrowRedisError } from "../../../libs/platform/redis.ts";
import { afterDeploy, NO_DEPLOYS } from "../../../libs/policy/deploys.ts";
import type { AgentVersion } from "../../../libs/protocol/manifest.ts";
import type { Scripts } from "../scripts.ts";
import { readDeployed, writeDeployed } from "./deploys.ts";
import { agentsPrefix, TENANTS_KEY, versionOf } from "./keys.ts";

const INDEXED_KEY = fleetKey("agents-indexed");
const KEYS_PER_SCAN = 5000;

const indexings = new WeakMap<Scripts, Promise<void>>();

/** Resolves once agents that were stored without the list of tenants, a history and indexed skills have all three. */
export function indexed(scripts: Scripts): Promise<void> {
  const indexing =
    indexings.get(scripts) ??
    indexAll(scripts).catch((error) => {
      indexings.delete(scripts);
      rethrowRedisError(error);
    });
  indexings.set(scripts, indexing);
  return indexing;
}

/** Every version that the tenant has, in no order. */
export async function* storedVersions({ redis }: Scripts, tenant: string): AsyncGenerator<AgentVersion> {
  let cursor = "0";
  do {
    const [next, fields] = await redis.hscan(`${agentsPrefix(tenant)}versions`, cursor).catch(rethrowRedisError);
    for (let i = 1; i < fields.length; i += 2) yield versionOf(fields[i] as string);
    cursor = next;
  } while (cursor !== "0");
}

async function indexAll(scripts: Scripts): Promise<void> {
  const { redis } = scripts;
  if (await redis.exists(INDEXED_KEY)) return;
  for await (const keys of redis.scanStream({ match: `${agentsPrefix("*")}names`, count: KEYS_PER_SCAN })) {
    for (const key of keys as string[]) await indexTenant(scripts, key.slice(key.indexOf("{") + 1, key.indexOf("}")));
  }
  await scripts.run("add-member", INDEXED_KEY, 1);
}

async function indexTenant(scripts: Scripts, tenant: string): Promise<void> {
  await scripts.run("add-member", TENANTS_KEY, tenant);
  const versions: AgentVersion[] = [];
  for await (const version of storedVersions(scripts, tenant)) versions.push(version);
  const histories = new Map<string, typeof NO_DEPLOYS>();
  for (const version of versions.sort((a, b) => a.deployedAt - b.deployedAt)) {
    const { name } = version.manifest;
    histories.set(name, afterDeploy(histories.get(name) ?? NO_DEPLOYS, version));
  }
  for (const [name, history] of histories) {
    const basis = await readDeployed(scripts, tenant, name);
    // If a deploy comes between, that has indexed it.
    if (basis.current && !(await scripts.redis.hexists(`${agentsPrefix(tenant)}history`, name)))
      await writeDeployed(scripts, basis, basis.current, afterDeploy(history, basis.current), false);
  }
}
