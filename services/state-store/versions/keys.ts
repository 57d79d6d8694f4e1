import { fleetKey } from "../../../libs/platform/redis.ts";
import type { AgentVersion } from "../../../libs/protocol/manifest.ts";
import { FORMAT_VERSION } from "../../../libs/protocol/subjects.ts";

/** A set. */
export const TENANTS_KEY = fleetKey("tenants");

export const agentsPrefix = (tenant: string): string => fleetKey(`agents:{${tenant}}:`);
export const bundlesPrefix = (tenant: string): string => `v${FORMAT_VERSION}/${tenant}/bundles/`;
export const bundleKey = (tenant: string, version: string): string => `${bundlesPrefix(tenant)}${version}.json`;

/** Reads `<time of the deploy> <JSON>`. */
export function versionOf(record: string): AgentVersion {
  const space = record.indexOf(" ");
  return { ...JSON.parse(record.slice(space + 1)), deployedAt: Number(record.slice(0, space)) };
}
