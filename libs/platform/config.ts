import { resolve } from "node:path";
import { DormouseError } from "../protocol/errors.ts";
import type { Limits } from "../protocol/limits.ts";
import type { DriverName } from "../protocol/manifest.ts";
import type { Mount, SandboxLimits } from "../sandbox/driver.ts";
import { type ModelSettings, modelSettingsOf } from "./config-models.ts";
import { SETTINGS, type Values } from "./settings.ts";
import { readSettings, type Sources, type Written } from "./settings-sources.ts";

interface PoolSettings extends SandboxLimits {
  driver: DriverName;
  minIdle: number;
  maxTotal: number;
}

export interface Config {
  natsUrl: string;
  redisUrl: string;
  /** Where bundles are kept: an S3 bucket or a folder. Only the state-store needs it. */
  storage?:
    | { kind: "s3"; url: string; bucket: string; region?: string; accessKey: string; secretKey: string }
    | { kind: "folder"; path: string };
  /** API key to tenant. */
  apiKeys: Map<string, string>;
  /** What agents' secrets are encrypted with. Only the state-store needs it. */
  secretsKey?: string;
  /** The address that the gateway and the health endpoints listen on. */
  host: string;
  /** The gateway's port. */
  port: number;
  /** Where a service other than the gateway serves `/healthz` and `/readyz`. 0 picks a free port. */
  healthPort: number;
  /** Fixed when the fleet is made. */
  partitions: number;
  logLevel: "debug" | "info" | "warn" | "error";
  limits: Limits;
  /** The share of Redis's `maxmemory` past which new tasks are refused. */
  redisWatermark: number;
  /** Sizes of the JetStream streams, and how long results are kept there. */
  streams: { tasksBytes: number; resultsBytes: number; retentionMs: number };
  /** Requests and event streams that one gateway holds open. */
  maxOpenRequests: number;
  /** When idle sessions move to object storage: after a time, or sooner past this share of Redis's `maxmemory`. */
  archive: { afterMs: number; watermark: number };
  /** How often retention is applied, and how old something unreferenced must be before it is removed. */
  collection: { everyMs: number; graceMs: number };
  node: {
    maxAwakeSessions: number;
    maxTurns: number;
    drainTimeMs: number;
    /** With its sandboxes. Default: its container's limit, or the host's memory. */
    memoryBytes?: number;
    /** Sessions hibernate once it has used more than this share for `pressureTimeMs`. */
    memoryThreshold: number;
    pressureTimeMs: number;
  };
  /** Agent sandboxes, and what holds for both kinds. */
  sandbox: PoolSettings & {
    /** Those that an agent may pick. */
    drivers: DriverName[];
    allowGpus: boolean;
    maxPoolsPerTenant: number;
    startTimeMs: number;
    reapTimeMs: number;
  };
  codeSandbox: PoolSettings & { commandTimeMs: number };
  docker: { url?: string; image: string; gvisorRuntime: string };
  /** An image's name to its unpacked root, for bubblewrap. */
  rootFolders: Record<string, string>;
  /** An agent gets only those that it names. */
  mounts: Record<string, Mount>;
  models: ModelSettings;
  /** In tokens; 0 is no budget. */
  budgets: { taskTokens: number; sessionTokens: number; tenantTokensPerDay: number };
}

/** The tenant of `apiKey`. */
export const DEFAULT_TENANT = "default";

function valuesOf(written: Written): Values {
  const values = {};
  for (const { name, path, kind, default: fallback } of SETTINGS) {
    let group: Record<string, unknown> = values;
    for (const key of path.slice(0, -1)) {
      group[key] ??= {};
      group = group[key] as typeof group;
    }
    group[path.at(-1) as string] = written.get(name)?.value ?? (fallback && kind.parse(fallback));
  }
  return values as Values;
}

function conflict(written: Written, names: string[], problem: string): DormouseError {
  const named = names.map((name) => `${name} (from ${written.get(name)?.source ?? "its default"})`);
  return new DormouseError("invalid_config", `${named.join(" and ")} ${problem}`);
}

function storageOf({ folder, ...s3 }: Values["storage"], written: Written, cwd: string): Config["storage"] {
  const [first] = Object.keys(s3).filter((key) => written.has(`storage.${key}`));
  if (!first) return folder ? { kind: "folder", path: resolve(cwd, folder) } : undefined;
  if (folder) throw conflict(written, ["storage.folder", `storage.${first}`], "name two places: keep a folder or S3");
  const { url, bucket, region, accessKey, secretKey } = s3;
  if (url && bucket && accessKey && secretKey) return { kind: "s3", url, bucket, region, accessKey, secretKey };
  const missing = Object.entries({ url, bucket, accessKey, secretKey }).filter(([, value]) => !value);
  const names = missing.map(([key]) => `storage.${key}`).join(", ");
  throw conflict(written, [`storage.${first}`], `is not enough for S3: also set ${names}`);
}

function tenantsByKey({ apiKey, apiKeys = [] }: Values, written: Written): Config["apiKeys"] {
  const tenants = new Map(apiKey ? [[apiKey, DEFAULT_TENANT]] : []);
  for (const { tenant, key } of apiKeys) {
    const other = tenants.get(key) ?? tenant;
    if (other !== tenant)
      throw conflict(written, ["apiKeys"], `gives ${tenant} the key of ${other}: give each its own`);
    tenants.set(key, tenant);
  }
  return tenants;
}

function minIdleOf(group: "sandbox" | "codeSandbox", values: Values, written: Written): number {
  const { minIdle, maxTotal } = values[group];
  if (minIdle > maxTotal && written.has(`${group}.minIdle`))
    throw conflict(written, [`${group}.minIdle`, `${group}.maxTotal`], "disagree: make the first no larger");
  return Math.min(minIdle, maxTotal);
}

export function configOf(written: Written, { env = process.env, cwd = process.cwd() }: Sources): Config {
  const values = valuesOf(written);
  const { apiKey: _, ...rest } = values;
  return {
    ...rest,
    storage: storageOf(values.storage, written, cwd),
    apiKeys: tenantsByKey(values, written),
    sandbox: { ...values.sandbox, minIdle: minIdleOf("sandbox", values, written) },
    codeSandbox: {
      ...values.codeSandbox,
      driver: values.codeSandbox.driver ?? values.sandbox.driver,
      minIdle: minIdleOf("codeSandbox", values, written),
    },
    models: modelSettingsOf(values.models, env),
  };
}

/** The settings from flags, then `DORMOUSE_*` variables, then `dormouse.config.json`, then the defaults. */
export const loadConfig = (sources: Sources = {}): Config => configOf(readSettings(sources), sources);
