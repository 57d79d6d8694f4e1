/** The state-store's calls about deploys, beside those in store.ts. */

import type { AgentVersion } from "./manifest.ts";

export interface Deploy {
  /** Rises with each deploy of the agent. */
  number: number;
  version: string;
  at: number;
  stateVersion?: number;
  /** The deploy that was current before it, where a rollback goes. */
  previous?: number;
}

export interface DeployHistory {
  /** The latest, newest first. */
  deploys: Deploy[];
  /** A deploy's number. */
  current: number;
  /** The ids of the latest rollbacks, so that a repeat goes no further back. */
  rollbacks: string[];
}

export interface RegistryApi {
  /** Every tenant that has deployed an agent, or tried to. Sorted. */
  listTenants(request: object): Promise<string[]>;
  getHistory(request: { agentPath: string }): Promise<DeployHistory>;
  /** Makes an earlier version the current one: that before it, unless one is named. */
  rollBack(request: {
    agentPath: string;
    version?: string;
    id: string;
  }): Promise<{ agent: AgentVersion; history: DeployHistory }>;
  /** Registers a version for the turns that are on it, without making it current. With none, it is collected. */
  addVersion(version: Omit<AgentVersion, "deployedAt">): Promise<void>;
  /** The deploy that stored this bundle has failed. */
  abandonBundle(request: { tenant: string; version: string }): Promise<void>;
}
