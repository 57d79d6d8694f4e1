import { setTimeout as sleep } from "node:timers/promises";
import { isUnavailable } from "../../../libs/bus/retry.ts";
import { agentsOf } from "../../../libs/journal/every-agent.ts";
import { decided } from "../../../libs/platform/decisions.ts";
import { rethrowRedisError } from "../../../libs/platform/redis.ts";
import type { Parts } from "../parts.ts";
import { readDeployed } from "./deploys.ts";
import { storedVersions } from "./indexing.ts";
import { agentsPrefix, bundleKey, bundlesPrefix } from "./keys.ts";
import { findTurns, versionOfTurn } from "./turns.ts";

/** Node's timers hold no more than 24 days. */
const MAX_PAUSE_MS = 60_000;
const BUNDLE_FILE = /^([0-9a-f]{32})\.json$/;

/** By version: since when it has been unused, and its agent, unless its deploy failed. */
type Due = Map<string, { since: string; agent: string | undefined }>;

/** Removes versions and bundles that nothing needs. Any number of state-stores may do it at once. Gives what stops it. */
export function startCollector(parts: Parts): () => void {
  const { config, log, store, scripts } = parts;
  const { everyMs } = config.collection;
  const stopping = new AbortController();
  const complain = (err: unknown): void => {
    if (!stopping.signal.aborted) log[isUnavailable(err) ? "debug" : "warn"]({ err }, "could not collect versions yet");
  };

  async function collectAll(): Promise<void> {
    for (const tenant of await store.listTenants({})) {
      if (stopping.signal.aborted) return;
      const isOurs = await scripts.run("claim-collection", agentsPrefix(tenant), everyMs);
      if (isOurs) await collect(parts, tenant, stopping.signal).catch(complain);
    }
  }

  void (async () => {
    while (!stopping.signal.aborted) {
      await sleep(Math.min(everyMs, MAX_PAUSE_MS));
      await collectAll().catch(complain);
    }
  })();
  return () => stopping.abort();
}

async function collect(parts: Parts, tenant: string, signal: AbortSignal): Promise<void> {
  const due = await findDue(parts, tenant);
  for (const agent of new Set([...due.values()].map(({ agent }) => agent))) {
    const versions = [...due].filter(([, it]) => it.agent === agent).map(([version]) => version);
    for (const version of agent ? await unneeded(parts, tenant, agent, versions, signal) : versions)
      await remove(parts, tenant, version, due);
  }
}

/** Starts the grace of whatever is in no agent's history, and gives that whose grace is over. */
async function findDue({ config, store, scripts, storage }: Parts, tenant: string): Promise<Due> {
  const agents = new Map<string, string | undefined>();
  const prefix = bundlesPrefix(tenant);
  for await (const page of storage.list(prefix)) {
    for (const { key } of page) {
      const version = BUNDLE_FILE.exec(key.slice(prefix.length))?.[1];
      if (version) agents.set(version, undefined);
    }
  }
  for await (const { version, manifest } of storedVersions(scripts, tenant)) agents.set(version, manifest.name);
  const kept = new Set<string>();
  for await (const { manifest } of agentsOf(store, tenant))
    for (const { version } of (await readDeployed(scripts, tenant, manifest.name)).history.deploys) kept.add(version);

  const lists = [[...agents.keys()].filter((version) => !kept.has(version)), [...kept]].map((it) => JSON.stringify(it));
  const pairs = await scripts.run<Buffer[][]>("mark-unused", agentsPrefix(tenant), ...lists, config.collection.graceMs);
  const due: Due = new Map();
  for (const [version = "", since = ""] of pairs.map((pair) => pair.map(String)))
    due.set(version, { since, agent: agents.get(version) });
  return due;
}

/** One session is remembered for each version that is needed. The others are read only once that one's turn has ended. */
async function unneeded(
  { store, scripts }: Parts,
  tenant: string,
  agent: string,
  versions: string[],
  signal: AbortSignal,
): Promise<string[]> {
  const key = `${agentsPrefix(tenant)}needed`;
  const doubtful: string[] = [];
  for (const version of versions) {
    const address = await scripts.redis.hget(key, version).catch(rethrowRedisError);
    if (!address || (await versionOfTurn(store, address).catch(() => version)) !== version) doubtful.push(version);
  }
  if (doubtful.length === 0) return [];
  const { turns, isCertain } = await findTurns(store, `${tenant}.${agent}`, signal);
  for (const version of doubtful) {
    const address = turns.get(version);
    if (address) await scripts.redis.hset(key, version, address).catch(rethrowRedisError);
  }
  return isCertain ? doubtful.filter((version) => !turns.has(version)) : [];
}

async function remove(parts: Parts, tenant: string, version: string, due: Due): Promise<void> {
  const { scripts, storage } = parts;
  const { since = "", agent } = due.get(version) ?? {};
  const prefix = agentsPrefix(tenant);
  if (!(await scripts.run("drop-version", prefix, version, since, agent ?? ""))) return;
  await storage.remove([bundleKey(tenant, version)]);
  await scripts.redis.del(`${prefix}removing:${version}`).catch(rethrowRedisError);
  decided(parts, { type: "version.collected", reason: agent ? "unused" : "never_deployed", tenant, agent, version });
}
