import type { AgentVersion } from "../protocol/manifest.ts";
import type { RegistryApi } from "../protocol/registry.ts";
import type { StoreApi } from "../protocol/store.ts";

/** With the largest manifests, this many fit one message. */
const AGENTS_PER_CALL = 8;

type Lister = Pick<StoreApi, "listAgents">;

/** The current versions of a tenant's agents, by name. */
export async function* agentsOf(store: Lister, tenant: string, after?: string): AsyncGenerator<AgentVersion> {
  for (let last = after, more = true; more; ) {
    const agents = await store.listAgents({ tenant, after: last, limit: AGENTS_PER_CALL });
    yield* agents;
    last = agents.at(-1)?.manifest.name;
    more = agents.length === AGENTS_PER_CALL;
  }
}

/** The current versions of all tenants' agents. */
export async function* everyAgent(store: Lister & Pick<RegistryApi, "listTenants">): AsyncGenerator<AgentVersion> {
  for (const tenant of await store.listTenants({})) yield* agentsOf(store, tenant);
}
