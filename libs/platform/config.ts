import type { Limits } from "../protocol/limits.ts";

export interface Config {
  natsUrl: string;
  redisUrl: string;
  /** Where bundles are kept: an S3 bucket or a folder. Only the state-store needs it. */
  storage?:
    | { kind: "s3"; url: string; bucket: string; region?: string; accessKey: string; secretKey: string }
    | { kind: "folder"; path: string };
  /** API key to tenant. */
  apiKeys: Map<string, string>;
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
  node: { maxAwakeSessions: number; maxTurns: number; drainTimeMs: number };
  sandbox: {
    memoryBytes: number;
    cpus: number;
    processes: number;
    diskBytes: number;
    minIdle: number;
    maxTotal: number;
  };
}
