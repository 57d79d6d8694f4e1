import type { Redis } from "ioredis";
import { defineScript, fleetKey, rethrowRedisError } from "../../libs/platform/redis.ts";
import { DormouseError } from "../../libs/protocol/errors.ts";
import { MAX_TENANT_SECRETS, notSet, type SecretStore } from "../../libs/protocol/store.ts";
import { SecretBox } from "./secret-box.ts";

const NO_KEY = "the state-store has no secretsKey: set DORMOUSE_SECRETS_KEY";

const keyOf = (tenant: string): string => fleetKey(`secrets:{${tenant}}`);

/** Tenants' secrets, encrypted before Redis sees them. */
export function secrets(redis: Redis, secretsKey: string | undefined): SecretStore {
  const put = defineScript(redis, new URL("lua/put-secret.lua", import.meta.url));
  const box = secretsKey === undefined ? undefined : new SecretBox(secretsKey);
  return {
    async putSecret({ tenant, name, value }) {
      if (!box) throw new DormouseError("invalid_config", NO_KEY);
      const sealed = box.seal(tenant, name, value);
      if (await put<number>(keyOf(tenant), name, sealed, MAX_TENANT_SECRETS)) return;
      throw new DormouseError("limit_exceeded", `a tenant can have ${MAX_TENANT_SECRETS} secrets`);
    },

    async deleteSecret({ tenant, name }) {
      await redis.hdel(keyOf(tenant), name).catch(rethrowRedisError);
    },

    listSecrets: async ({ tenant }) => (await redis.hkeys(keyOf(tenant)).catch(rethrowRedisError)).sort(),

    async readSecrets({ tenant, names }) {
      if (!box) return names.map((name) => ({ name, problem: `the secret ${name} cannot be read, as ${NO_KEY}` }));
      const stored = await redis.hmgetBuffer(keyOf(tenant), ...names).catch(rethrowRedisError);
      return names.map((name, index) => (stored[index] ? box.open(tenant, name, stored[index]) : notSet(name)));
    },
  };
}
