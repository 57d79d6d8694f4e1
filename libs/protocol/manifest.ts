import type { BusyPolicy } from "./api.ts";
import type { Cron } from "./cron.ts";

export interface DeclaredCron extends Cron {
  name: string;
  session: string;
  /** As JSON. */
  input: string;
}

/** A header that the node adds to requests to these hosts. `{}` in `format` stands for the secret. */
export interface Injection {
  hosts: string[];
  header: string;
  format: string;
}

export interface DeclaredSecret {
  name: string;
  /** Without one, the secret is granted to steps. */
  injection?: Injection;
}

export const DRIVERS = ["bubblewrap", "docker", "gvisor"] as const;
export type DriverName = (typeof DRIVERS)[number];

/** What an agent asks of one kind of sandbox. Whatever it leaves out is the node's setting. */
export interface SandboxChoice {
  driver?: DriverName;
  image?: string;
  /** By their names in the setting `mounts`. */
  mounts?: string[];
  gpus?: number | "all";
}

/** The node adds this secret to git's requests for repositories under `url`. */
export interface GitCredential {
  url: string;
  username: string;
  secret: string;
}

export interface CodeSandboxChoice extends SandboxChoice {
  egress: string[];
  git: GitCredential[];
  /** Patterns of paths that are not stored. */
  exclude: string[];
  env: Record<string, string>;
  /** Each can only lower the node's. */
  limits: { memoryBytes?: number; cpus?: number; processes?: number; diskBytes?: number; commandTimeMs?: number };
}

export interface Prewarm extends Pick<Cron, "expression" | "timezone"> {
  name: string;
  sessions: string[];
  codeSandboxes: number;
  forMs: number;
}

/** What the fleet knows of an agent's version without running its code. */
export interface Manifest {
  name: string;
  description?: string;
  skills: string[];
  egress: string[];
  idempotent: string[];
  connect: string[];
  telemetry: string[];
  secrets: DeclaredSecret[];
  /** The agents that it may call. */
  calls: string[];
  crons: DeclaredCron[];
  busy: BusyPolicy;
  taskTokens?: number;
  sessionTokens?: number;
  idleTimeoutMs: number;
  turnTimeMs: number;
  blockedTimeMs: number;
  /** Each session has an agent sandbox of its own. */
  isolation?: "session";
  agentSandbox?: SandboxChoice;
  codeSandbox?: CodeSandboxChoice;
  stateVersion?: number;
  /** All its sessions, or those with these ids. */
  keepAwake?: true | string[];
  workers?: { max?: number; sessions: string[] };
  prewarm?: Prewarm[];
  retention?: { archiveAfterMs?: number; deleteArtifactsAfterMs?: number; deleteAfterMs?: number };
}

export interface AgentVersion {
  tenant: string;
  version: string;
  /** Of the stored bundle. */
  size: number;
  deployedAt: number;
  manifest: Manifest;
}
