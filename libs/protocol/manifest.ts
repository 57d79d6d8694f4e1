/** What the fleet knows of an agent's version without running its code. */
export interface Manifest {
  name: string;
  description?: string;
  skills: string[];
  egress: string[];
  idempotent: string[];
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
