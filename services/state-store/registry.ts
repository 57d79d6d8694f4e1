import { bytesOf } from "../../libs/journal/blobs.ts";
import { rethrowRedisError } from "../../libs/platform/redis.ts";
import { afterDeploy, afterRollback, currentDeploy } from "../../libs/policy/deploys.ts";
import { DormouseError, errorOf, unknownAgent } from "../../libs/protocol/errors.ts";
import type { AgentVersion } from "../../libs/protocol/manifest.ts";
import { CHUNK_BYTES } from "../../libs/protocol/payload.ts";
import type { RegistryApi } from "../../libs/protocol/registry.ts";
import type { BlobStore, StoreApi } from "../../libs/protocol/store.ts";
import type { ObjectStorage } from "./object-storage.ts";
import { asBuffer, type Scripts } from "./scripts.ts";
import { COLLECTED, type Deployed, readDeployed, writeDeployed } from "./versions/deploys.ts";
import { indexed } from "./versions/indexing.ts";
import { agentsPrefix, bundleKey, TENANTS_KEY, versionOf } from "./versions/keys.ts";

type Registry = RegistryApi & Pick<StoreApi, "storeBundle" | "readBundle" | "register" | "getAgent" | "listAgents">;

/** Longer than a deploy takes, from storing its bundle to registering it. */
const DEPLOY_MS = 5 * 60_000;

const split = (agentPath: string) => agentPath.split(".") as [tenant: string, name: string];

/** Agents' versions in Redis, and their bundles in object storage. */
export function registry(
  scripts: Scripts,
  blobs: BlobStore,
  storage: ObjectStorage,
  announce: (agent: AgentVersion) => void,
): Registry {
  const { redis } = scripts;

  async function read(tenant: string, name: string): Promise<Deployed> {
    await indexed(scripts);
    return readDeployed(scripts, tenant, name);
  }

  async function readKnown(agentPath: string): Promise<Deployed> {
    const deployed = await read(...split(agentPath));
    if (!deployed.current) throw unknownAgent(split(agentPath)[1]);
    return deployed;
  }

  async function getAgent({ agentPath, version }: { agentPath: string; version?: string }) {
    const [tenant, name] = split(agentPath);
    const key = agentsPrefix(tenant) + (version ? "versions" : "current");
    const record = await redis.hget(key, version ?? name).catch(rethrowRedisError);
    return record === null ? null : versionOf(record);
  }

  function announced(agent: AgentVersion): AgentVersion {
    announce(agent);
    return agent;
  }

  return {
    getAgent,

    async storeBundle({ tenant, version, upload }) {
      await scripts.run("add-member", TENANTS_KEY, tenant);
      if (!(await scripts.run("hold-bundle", agentsPrefix(tenant), version, DEPLOY_MS)))
        throw new DormouseError("unavailable", "an unused copy of this bundle is being removed: deploy again");
      await storage.put(bundleKey(tenant, version), asBuffer(await bytesOf(blobs, tenant, upload)));
      await scripts.onOwner("drop-upload", tenant, upload.id);
    },

    async addVersion(agent) {
      const isStored = await scripts.run(
        "add-version",
        agentsPrefix(agent.tenant),
        agent.version,
        JSON.stringify(agent),
      );
      if (!isStored) throw errorOf(COLLECTED);
    },

    async abandonBundle({ tenant, version }) {
      await scripts.run("hold-bundle", agentsPrefix(tenant), version, 0, "XX");
    },

    readBundle: ({ tenant, version, size, index }) =>
      storage.read(bundleKey(tenant, version), index * CHUNK_BYTES, Math.min(CHUNK_BYTES, size - index * CHUNK_BYTES)),

    async register(version) {
      for (;;) {
        const basis = await read(version.tenant, version.manifest.name);
        const agent = { ...version, deployedAt: Date.now() };
        const deployedAt = await writeDeployed(scripts, basis, agent, afterDeploy(basis.history, agent));
        if (deployedAt) return announced({ ...agent, deployedAt });
      }
    },

    async rollBack({ agentPath, version, id }) {
      for (;;) {
        const basis = await readKnown(agentPath);
        const history = afterRollback(basis.history, id, version);
        const agent = await getAgent({ agentPath, version: currentDeploy(history)?.version });
        if (!agent) throw new DormouseError("not_found", "that version has just been collected");
        const deployedAt = await writeDeployed(scripts, basis, agent, history);
        if (deployedAt) return { agent: announced({ ...agent, deployedAt }), history };
      }
    },

    getHistory: async ({ agentPath }) => (await readKnown(agentPath)).history,

    async listTenants() {
      await indexed(scripts);
      return (await redis.smembers(TENANTS_KEY).catch(rethrowRedisError)).sort();
    },

    async listAgents({ tenant, after, limit }) {
      const prefix = agentsPrefix(tenant);
      const from = after === undefined ? "-" : `(${after}`;
      const names = await redis.zrangebylex(`${prefix}names`, from, "+", "LIMIT", 0, limit).catch(rethrowRedisError);
      if (names.length === 0) return [];
      return ((await redis.hmget(`${prefix}current`, ...names).catch(rethrowRedisError)) as string[]).map(versionOf);
    },
  };
}
