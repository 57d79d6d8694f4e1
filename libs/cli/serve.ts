import { loadConfig } from "../platform/config.ts";
import { runService } from "../platform/service.ts";
import type { ServiceName } from "../protocol/api.ts";

const SERVICES = {
  gateway: () => import("../../services/gateway/main.ts"),
  scheduler: () => import("../../services/scheduler/main.ts"),
  "pool-manager": () => import("../../services/pool-manager/main.ts"),
  "state-store": () => import("../../services/state-store/main.ts"),
  monitor: () => import("../../services/monitor/main.ts"),
} satisfies Record<ServiceName, unknown>;

export async function serve(service: ServiceName, flags: Record<string, string | undefined>): Promise<void> {
  const config = loadConfig({ flags });
  const { start } = await SERVICES[service]();
  await runService(service, config, start);
}
