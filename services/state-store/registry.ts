import { bytesOf } from "../../libs/journal/blobs.ts";
import { fleetKey, rethrowRedisError } from "../../libs/platform/redis.ts";
import type { AgentVersion } from "../../libs/protocol/manifest.ts";
import { CHUNK_BYTES } from "../../libs/protocol/payload.ts";
import type { BlobStore, StoreApi } from "../../libs/protocol/store.ts";
import { FORMAT_VERSION } from "../../libs/protocol/subjects.ts";
import type { ObjectStorage } from "./object-storage.ts";
import { asBuffer, type Scripts } from "./scripts.ts";

type Registry = Pick<StoreApi, "storeBundle" | "readBundle" | "register" | "getAgent" | "listAgents">;

const prefixOf = (tenant: string): string => fleetKey(`agents:{${tenant}}:`);
const bundleKey = (tenant: string, version: string): string => `v${FORMAT_VERSION}/${tenant}/bundles/${version}.json`;

/** Reads `<time of the deploy> <JSON>`. */
function versionOf(record: string): AgentVersion {
  const space = record.indexOf(" ");
  return { ...JSON.parse(record.slice(space + 1)), deployedAt: Number(record.slice(0, space)) };
}

/** Agents' versions in Redis, and their bundles in object storage. */
export function registry(
  scripts: Scripts,
  blobs: BlobStore,
  storage: ObjectStorage,
  announce: (agent: AgentVersion) => void,
): Registry {
  const { redis } = scripts;
  return {
    async storeBundle({ tenant, version, upload }) {
      await storage.put(bundleKey(tenant, version), asBuffer(await bytesOf(blobs, tenant, upload)));
      await scripts.onOwner("drop-upload", tenant, upload.id);
    },

    readBundle: ({ tenant, version, size, index }) =>
      storage.read(bundleKey(tenant, version), index * CHUNK_BYTES, Math.min(CHUNK_BYTES, size - index * CHUNK_BYTES)),

    async register(agent) {
      const { tenant, manifest, version } = agent;
      const deployedAt = await scripts.run<number>(
        "register",
        prefixOf(tenant),
        manifest.name,
        version,
        JSON.stringify(agent),
      );
      announce({ ...agent, deployedAt });
      return { ...agent, deployedAt };
    },

    async getAgent({ agentPath, version }) {
      const [tenant, name] = agentPath.split(".") as [string, string];
      const key = prefixOf(tenant) + (version ? "versions" : "current");
      const record = await redis.hget(key, version ?? name).catch(rethrowRedisError);
      return record === null ? null : versionOf(record);
    },

    async listAgents({ tenant, after, limit }) {
      const prefix = prefixOf(tenant);
      const from = after === undefined ? "-" : `(${after}`;
      const names = await redis.zrangebylex(`${prefix}names`, from, "+", "LIMIT", 0, limit).catch(rethrowRedisError);
      if (names.length === 0) return [];
      return ((await redis.hmget(`${prefix}current`, ...names).catch(rethrowRedisError)) as string[]).map(versionOf);
    },
  };
}
