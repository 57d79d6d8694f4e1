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
}

export interface AgentVersion {
  tenant: string;
  version: string;
  /** Of the stored bundle. */
  size: number;
  deployedAt: number;
  manifest: Manifest;
}
