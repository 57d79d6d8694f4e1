import { AgentDirectory } from "../../../libs/journal/agents.ts";
import { decided } from "../../../libs/platform/decisions.ts";
import { watchWatermark } from "../../../libs/platform/redis.ts";
import type { ServiceContext } from "../../../libs/platform/service.ts";
import { partsOf } from "../../../libs/protocol/address.ts";
import { DormouseError } from "../../../libs/protocol/errors.ts";
import type { Parts } from "../parts.ts";
import { Archiver } from "./archiver.ts";
import type { OnMoved } from "./archives.ts";
import type { Objects } from "./objects.ts";

/** As long as a replaced snapshot stays in Redis. */
const GRACE_MS = 60_000;

export const announceMoves =
  (context: Pick<ServiceContext, "bus" | "log">): OnMoved =>
  (type, address, reason) => {
    const { tenant, agent, sessionId } = partsOf(address);
    decided(context, { type, reason, tenant, agent, session_id: sessionId });
  };

export async function startArchiver(parts: Parts, objects: Objects): Promise<Archiver> {
  const { bus, store, scripts, config, log } = parts;
  const agents = new AgentDirectory(bus, store);
  const agentAt = (agentPath: string) =>
    agents.get(agentPath).catch((error) => {
      if (!(error instanceof DormouseError && error.code === "unknown_agent")) throw error;
    });
  return new Archiver({
    scripts,
    objects,
    log,
    graceMs: Math.min(GRACE_MS, config.collection.graceMs),
    archiveAfterMs: async (agentPath) =>
      (await agentAt(agentPath))?.manifest.retention?.archiveAfterMs ?? config.archive.afterMs,
    underPressure: await watchWatermark(scripts.redis, config.archive.watermark),
    onMoved: announceMoves(parts),
  });
}
