import type { FastifyInstance } from "fastify";
import { DEFAULT_TENANT } from "../../../libs/platform/config.ts";
import type { FleetBody } from "../../../libs/protocol/api.ts";
import { DormouseError } from "../../../libs/protocol/errors.ts";
import type { MonitorApi } from "../../../libs/protocol/fleet.ts";
import { subjects } from "../../../libs/protocol/subjects.ts";
import type { Gateway } from "../gateway.ts";

const SUMMARY_MS = 5000;

export function fleetRoutes(app: FastifyInstance, { calls }: Gateway): void {
  const monitor = calls.to<MonitorApi>(subjects.monitor, "monitor", SUMMARY_MS);
  app.get("/v1/fleet", ({ tenant }): Promise<FleetBody> => {
    if (tenant === DEFAULT_TENANT) return monitor.summary({});
    throw new DormouseError("forbidden", `only a key of the tenant ${DEFAULT_TENANT} may see the fleet`);
  });
}
