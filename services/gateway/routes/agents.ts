import type { FastifyInstance, FastifyRequest } from "fastify";
import { z } from "zod";
import { agentsOf } from "../../../libs/journal/every-agent.ts";
import { addressOf, agentPathOf } from "../../../libs/protocol/address.ts";
import type { AgentBody, Page, RollbackBody, VersionBody } from "../../../libs/protocol/api.ts";
import type { AgentVersion } from "../../../libs/protocol/manifest.ts";
import { FIRST_STATE_VERSION } from "../../../libs/protocol/records.ts";
import type { DeployHistory } from "../../../libs/protocol/registry.ts";
import { parse } from "../../../libs/protocol/schema-issues.ts";
import { label } from "../../../libs/protocol/schemas.ts";
import { digestOf, freshTaskKey } from "../../../libs/protocol/task-key.ts";
import { checkBundle, declareCrons, registryOf } from "../deploys.ts";
import type { Gateway } from "../gateway.ts";
import { cursorAfter, pageQuery } from "../requests.ts";
import { idempotencyKey } from "../tasks.ts";

const bundleBody = z.strictObject({ code: z.string(), source_map: z.string().optional() });
const rollbackBody = z.strictObject({ version: label.optional() }).prefault({});

const bodyOf = ({ manifest, version, deployedAt }: AgentVersion): AgentBody => ({
  name: manifest.name,
  version,
  description: manifest.description,
  skills: manifest.skills,
  deployed_at: new Date(deployedAt).toISOString(),
});

const stateVersionOf = ({ stateVersion = FIRST_STATE_VERSION }: { stateVersion?: number }): number => stateVersion;

function warningsOf({ manifest }: AgentVersion, { deploys }: DeployHistory): string[] {
  const own = stateVersionOf(manifest);
  const highest = Math.max(...deploys.map(stateVersionOf));
  if (highest <= own) return [];
  return [
    `this version has stateVersion ${own}, and another had ${highest}: sessions that were migrated will refuse it (migration_failed) until they are rewound or that one is deployed again`,
  ];
}

/** Agents and their versions. */
export function agentRoutes(app: FastifyInstance, gateway: Gateway): void {
  const { config, store } = gateway;
  const registry = registryOf(gateway);

  const agentPathIn = ({ tenant, params }: FastifyRequest): string =>
    agentPathOf(addressOf({ tenant, agent: (params as { agent: string }).agent, sessionId: "-" }, config.limits));

  app.post("/v1/agents", { bodyLimit: config.limits.bundleBytes }, async ({ tenant, body }): Promise<AgentBody> => {
    const bundle = Buffer.from(JSON.stringify(parse(bundleBody, body, "body")));
    const agent = await store.register(await checkBundle(gateway, tenant, bundle));
    await declareCrons(gateway, agent);
    return bodyOf(agent);
  });

  app.get("/v1/agents", async ({ tenant, query }): Promise<Page<AgentBody>> => {
    const { limit, cursor } = parse(pageQuery, query, "query");
    const items: AgentBody[] = [];
    for await (const agent of agentsOf(store, tenant, cursor)) {
      if (items.length === limit) return { items, next_cursor: cursorAfter((items.at(-1) as AgentBody).name) };
      items.push(bodyOf(agent));
    }
    return { items, next_cursor: null };
  });

  app.get("/v1/agents/:agent/versions", async (request): Promise<Page<VersionBody>> => {
    const { deploys, current } = await registry.getHistory({ agentPath: agentPathIn(request) });
    const items = deploys.map((deploy) => ({
      version: deploy.version,
      state_version: stateVersionOf(deploy),
      deployed_at: new Date(deploy.at).toISOString(),
      current: deploy.number === current,
    }));
    return { items, next_cursor: null };
  });

  app.post("/v1/agents/:agent/rollback", async (request): Promise<RollbackBody> => {
    const { version } = parse(rollbackBody, request.body, "body");
    const key = parse(idempotencyKey.default(freshTaskKey), request.headers["idempotency-key"], "Idempotency-Key");
    const id = digestOf(JSON.stringify([key, version]));
    const { agent, history } = await registry.rollBack({ agentPath: agentPathIn(request), version, id });
    await declareCrons(gateway, agent);
    return { ...bodyOf(agent), warnings: warningsOf(agent, history) };
  });
}
