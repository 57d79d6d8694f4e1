/** Every setting, declared once. Its key in the file, its variable and its flag all follow from its place here. */

import type { ServiceName } from "../protocol/api.ts";
import { DEFAULT_LIMITS, type Limits } from "../protocol/limits.ts";
import { DRIVERS } from "../protocol/manifest.ts";
import {
  apiKey,
  decimal,
  duration,
  flag,
  integer,
  type Kind,
  longKey,
  oneOf,
  size,
  tenantKeys,
  text,
  url,
} from "./settings-kinds.ts";
import { aliases, providers } from "./settings-models.ts";
import { dockerUrl, driver, drivers, image, mounts, rootFolders } from "./settings-sandboxes.ts";

interface Declared<Value> {
  kind: Kind<Value>;
  /** As a user would write it. */
  default?: string;
  /** Never shown in a message. */
  secret?: boolean;
  /** The services that need it, where not all do. */
  only?: ServiceName[];
}

export interface Setting extends Declared<unknown> {
  /** Where its value goes. */
  path: string[];
  /** As in `limits.stateBytes`. */
  name: string;
  /** As in `DORMOUSE_LIMITS_STATE_BYTES`. */
  variable: string;
  /** As in `--limits-state-bytes`. */
  flag: string;
}

const limits = Object.fromEntries(
  Object.entries(DEFAULT_LIMITS).map(([name, limit]) => [
    name,
    { kind: name.endsWith("Bytes") ? size : integer(1), default: String(limit) },
  ]),
) as Record<keyof Limits, { kind: Kind<number>; default: string }>;

const TABLE = {
  natsUrl: { kind: url("nats", "tls"), default: "nats://127.0.0.1:4222", secret: true },
  redisUrl: {
    kind: url("redis", "rediss"),
    default: "redis://127.0.0.1:6379",
    secret: true,
    only: ["scheduler", "state-store"],
  },
  storage: {
    folder: { kind: text, only: ["state-store"] },
    url: { kind: url("http", "https"), secret: true, only: ["state-store"] },
    bucket: { kind: text, only: ["state-store"] },
    region: { kind: text, only: ["state-store"] },
    accessKey: { kind: text, secret: true, only: ["state-store"] },
    secretKey: { kind: text, secret: true, only: ["state-store"] },
  },
  apiKey: { kind: apiKey, secret: true, only: ["gateway"] },
  apiKeys: { kind: tenantKeys, secret: true, only: ["gateway"] },
  secretsKey: { kind: longKey, secret: true, only: ["state-store"] },
  host: { kind: text, default: "127.0.0.1" },
  port: { kind: integer(0, 65_535), default: "7070" },
  healthPort: { kind: integer(0, 65_535), default: "0" },
  partitions: { kind: integer(1, 1024), default: "16" },
  logLevel: { kind: oneOf("debug", "info", "warn", "error"), default: "info" },
  limits,
  redisWatermark: { kind: decimal(0.01, 1), default: "0.9" },
  archive: {
    afterMs: { kind: duration("100ms", "3650d"), default: "24h" },
    watermark: { kind: decimal(0.01, 1), default: "0.75" },
  },
  collection: {
    everyMs: { kind: duration("100ms", "30d"), default: "1h" },
    graceMs: { kind: duration("100ms", "3650d"), default: "24h" },
  },
  streams: {
    tasksBytes: { kind: size, default: "256MiB" },
    resultsBytes: { kind: size, default: "1GiB" },
    retentionMs: { kind: duration("1s", "3650d"), default: "24h" },
  },
  maxOpenRequests: { kind: integer(1), default: "10000" },
  node: {
    maxAwakeSessions: { kind: integer(1), default: "50000" },
    maxTurns: { kind: integer(1), default: "1024" },
    drainTimeMs: { kind: duration("0s", "24h"), default: "30s" },
    memoryBytes: { kind: size },
    memoryThreshold: { kind: decimal(0.05, 1), default: "0.8" },
    pressureTimeMs: { kind: duration("0s", "1h"), default: "5s" },
  },
  sandbox: {
    driver: { kind: driver, default: process.platform === "linux" ? "bubblewrap" : "docker" },
    drivers: { kind: drivers, default: DRIVERS.join() },
    allowGpus: { kind: flag, default: "false" },
    memoryBytes: { kind: size, default: "1GiB" },
    cpus: { kind: decimal(0.01, 1024), default: "2" },
    processes: { kind: integer(1), default: "128" },
    diskBytes: { kind: size, default: "64MiB" },
    minIdle: { kind: integer(0), default: "3" },
    maxTotal: { kind: integer(1), default: "20" },
    maxPoolsPerTenant: { kind: integer(1), default: "8" },
    startTimeMs: { kind: duration("100ms", "1h"), default: "20s" },
    reapTimeMs: { kind: duration("100ms", "24h"), default: "5m" },
  },
  codeSandbox: {
    driver: { kind: driver },
    memoryBytes: { kind: size, default: "4GiB" },
    cpus: { kind: decimal(0.01, 1024), default: "2" },
    processes: { kind: integer(1), default: "512" },
    diskBytes: { kind: size, default: "500MB" },
    commandTimeMs: { kind: duration("1ms", "24h"), default: "10m" },
    minIdle: { kind: integer(0), default: "3" },
    maxTotal: { kind: integer(1), default: "20" },
  },
  docker: {
    url: { kind: dockerUrl, secret: true, only: ["pool-manager"] },
    image: { kind: image, default: "dormouse-sandbox" },
    gvisorRuntime: { kind: text, default: "runsc" },
  },
  rootFolders: { kind: rootFolders, default: "{}" },
  mounts: { kind: mounts, default: "{}" },
  models: {
    providers: { kind: providers, secret: true, only: ["pool-manager"] },
    aliases: { kind: aliases, only: ["pool-manager"] },
    default: { kind: text, only: ["pool-manager"] },
    firstByteTimeoutMs: { kind: duration("1ms", "24h"), default: "5m" },
    unstreamedTimeoutMs: { kind: duration("1ms", "24h"), default: "10m" },
    idleTimeoutMs: { kind: duration("1ms", "24h"), default: "5m" },
    retries: { kind: integer(0, 100), default: "3" },
    backoffMs: { kind: duration("1ms", "1h"), default: "500ms" },
    maxWaitMs: { kind: duration("0s", "1h"), default: "60s" },
  },
  budgets: {
    taskTokens: { kind: integer(0), default: "10000000" },
    sessionTokens: { kind: integer(0), default: "0" },
    tenantTokensPerDay: { kind: integer(0), default: "0" },
  },
} satisfies Group;

interface Group {
  [key: string]: Declared<unknown> | Group;
}

type ValuesOf<Node> =
  Node extends Declared<infer Value>
    ? Value | (Node extends { default: string } ? never : undefined)
    : { [Key in keyof Node]: ValuesOf<Node[Key]> };

export type Values = ValuesOf<typeof TABLE>;

function flatten(node: Declared<unknown> | Group, path: string[]): Setting[] {
  if (!("kind" in node)) return Object.entries(node).flatMap(([key, child]) => flatten(child, [...path, key]));
  // A user writes a duration with its unit, so the name has none.
  const name = path.join(".").replace(/Ms$/, "");
  const words = name.split(/\.|(?=[A-Z])/);
  const variable = `DORMOUSE_${words.join("_").toUpperCase()}`;
  return [{ ...(node as Declared<unknown>), path, name, variable, flag: `--${words.join("-").toLowerCase()}` }];
}

export const SETTINGS: Setting[] = flatten(TABLE, []);

export const settingNamed = (name: string): Setting | undefined => SETTINGS.find((setting) => setting.name === name);
