import { defineScript, fleetKey } from "../../libs/platform/redis.ts";
import type { StoreApi } from "../../libs/protocol/store.ts";
import type { Scripts } from "./scripts.ts";

/** What nodes need to know of each other's model calls. */
export function metering(scripts: Scripts): Pick<StoreApi, "tenantTokens" | "admit"> {
  const admit = defineScript(scripts.redis, new URL("lua/admit.lua", import.meta.url));
  return {
    async tenantTokens({ tenant }) {
      const shares = Array.from({ length: scripts.partitions }, (_, partition) =>
        scripts.onPartition<number>("tokens", partition, tenant),
      );
      return (await Promise.all(shares)).reduce((sum, share) => sum + share, 0);
    },
    admit: ({ bucket, perMinute, cost, maxWaitMs }) => admit(fleetKey(`rate:${bucket}`), perMinute, cost, maxWaitMs),
  };
}
