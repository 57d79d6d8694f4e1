import { hash } from "node:crypto";
import type { FastifyInstance } from "fastify";
import { z } from "zod";
import { retry, within } from "../../../libs/bus/retry.ts";
import { putBlob } from "../../../libs/journal/blobs.ts";
import { addressOf } from "../../../libs/protocol/address.ts";
import type { AgentBody, Page } from "../../../libs/protocol/api.ts";
import { firstRunOf } from "../../../libs/protocol/cron.ts";
import type { NodeApi } from "../../../libs/protocol/fleet.ts";
import type { AgentVersion, DeclaredCron } from "../../../libs/protocol/manifest.ts";
import { parse } from "../../../libs/protocol/schema-issues.ts";
import type { StoreApi } from "../../../libs/protocol/store.ts";
import { subjects } from "../../../libs/protocol/subjects.ts";
import type { Gateway } from "../gateway.ts";
import { cursorAfter, pageQuery } from "../requests.ts";
import { Tasks } from "../tasks.ts";

const VERSION_LENGTH = 32;
/** For one upload to S3, or for a sandbox to start and evaluate the bundle. */
const SLOW_CALL_MS = 30_000;
const PATIENCE_MS = 5000;
/** With the largest manifests, this many fit one message. */
const AGENTS_PER_CALL = 8;

const bundleBody = z.strictObject({ code: z.string(), source_map: z.string().optional() });

const bodyOf = ({ manifest, version, deployedAt }: AgentVersion): AgentBody => ({
  name: manifest.name,
  version,
  description: manifest.description,
  skills: manifest.skills,
  deployed_at: new Date(deployedAt).toISOString(),
});

/** Agents, and the secrets that they use. */
export function agentRoutes(app: FastifyInstance, gateway: Gateway): void {
  const { config, store, calls } = gateway;
  const tasks = new Tasks(gateway);
  const slowStore = calls.to<StoreApi>(subjects.store, "state-store", SLOW_CALL_MS);
  const anyNode = calls.to<NodeApi>(subjects.anyNode, "pool-manager", SLOW_CALL_MS);

  /** A cron is a schedule of its session, which drops it by itself once the agent no longer declares it. */
  function declare(tenant: string, agent: string, { name, session, input, ...cron }: DeclaredCron): Promise<unknown> {
    return tasks.send({
      address: addressOf({ tenant, agent, sessionId: session }, config.limits),
      input: JSON.parse(input),
      purpose: { kind: "schedule", name, at: firstRunOf(cron, Date.now()), cron },
      idempotencyKey: undefined,
      traceparent: undefined,
    });
  }

  app.post("/v1/agents", { bodyLimit: config.limits.bundleBytes }, async ({ tenant, body }): Promise<AgentBody> => {
    const bundle = Buffer.from(JSON.stringify(parse(bundleBody, body, "body")));
    const name = { tenant, version: hash("sha256", bundle, "hex").slice(0, VERSION_LENGTH), size: bundle.length };
    const upload = await putBlob(store, tenant, bundle);
    await retry(() => slowStore.storeBundle({ ...name, upload }), within(PATIENCE_MS));
    const manifest = await retry(() => anyNode.inspect(name), within(PATIENCE_MS));
    const agent = await store.register({ ...name, manifest });
    await Promise.all(manifest.crons.map((cron) => declare(tenant, manifest.name, cron)));
    return bodyOf(agent);
  });

  app.get("/v1/agents", async ({ tenant, query }): Promise<Page<AgentBody>> => {
    const { limit, cursor } = parse(pageQuery, query, "query");
    const items: AgentBody[] = [];
    for (let more = true; more && items.length <= limit; ) {
      const agents = await store.listAgents({ tenant, after: items.at(-1)?.name ?? cursor, limit: AGENTS_PER_CALL });
      items.push(...agents.map(bodyOf));
      more = agents.length === AGENTS_PER_CALL;
    }
    const last = items.length > limit ? items[limit - 1] : undefined;
    return { items: items.slice(0, limit), next_cursor: last ? cursorAfter(last.name) : null };
  });
}
