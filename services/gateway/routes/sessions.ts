import { setTimeout as sleep } from "node:timers/promises";
import type { FastifyInstance } from "fastify";
import { z } from "zod";
import { isUnavailable } from "../../../libs/bus/retry.ts";
import { loadFold } from "../../../libs/journal/load.ts";
import { type Address, addressOf, agentPathOf, partsOf } from "../../../libs/protocol/address.ts";
import type { Page, SessionBody, SessionSummary } from "../../../libs/protocol/api.ts";
import { DormouseError, messageOf } from "../../../libs/protocol/errors.ts";
import type { NodeApi } from "../../../libs/protocol/fleet.ts";
import { parse } from "../../../libs/protocol/schema-issues.ts";
import type { SessionInfo } from "../../../libs/protocol/store.ts";
import { subjects } from "../../../libs/protocol/subjects.ts";
import { Fold } from "../../../libs/session/fold.ts";
import { jsonTextOf } from "../../../libs/state/json.ts";
import { StoredState } from "../../../libs/state/stored-state.ts";
import type { Gateway } from "../gateway.ts";
import { summaryOf, withField } from "../render.ts";
import {
  addressIn,
  assertPercentEncoded,
  cursorAfter,
  pageQuery,
  SESSION_PATH,
  waitIn,
  whileWanted,
} from "../requests.ts";

const HIBERNATE_WAIT_MS = 30_000;
const RECHECK_MS = 100;
/** A page with a filter may come back short, with a cursor, rather than read every session. */
const MAX_SCANNED = 5000;
const SCAN_STEP = 500;

const listQuery = pageQuery.extend({
  status: z.enum(["awake", "hibernated", "archived", "faulty"]).optional(),
  prefix: z.string().default(""),
});

function summaryAt(address: Address, info: SessionInfo): SessionSummary {
  const { agent, sessionId } = partsOf(address);
  return summaryOf(agent, sessionId, info);
}

export async function orNotFound<Found>(
  { agents }: Gateway,
  address: Address,
  found: Found | null | undefined,
): Promise<Found> {
  if (found) return found;
  await agents.get(agentPathOf(address));
  throw new DormouseError(
    "not_found",
    `there is no session ${JSON.stringify(partsOf(address).sessionId)}: a task makes one`,
  );
}

export function sessionRoutes(app: FastifyInstance, gateway: Gateway): void {
  const { config, store, calls, agents } = gateway;
  const nodeOf = (holder: string): NodeApi => calls.to<NodeApi>(subjects.node(holder), "node");

  async function load(address: Address): Promise<{ info: SessionInfo; fold: Fold }> {
    const { info, image } = await orNotFound(gateway, address, await store.open({ address }));
    return { info, fold: await loadFold(store, address, image) };
  }

  app.get(SESSION_PATH, async (request, reply) => {
    const address = addressIn(request, gateway);
    const { info, fold } = await load(address).catch(async (error) => {
      const info = await store.describe({ address });
      if (!info?.fault) throw error;
      return { info, fold: Fold.empty(0) };
    });
    const schedules = [...fold.schedules.values()].map(({ name, at, cron }) => ({
      name,
      next_run_at: new Date(at).toISOString(),
      cron: cron?.expression,
    }));
    const { tokens, stateVersion: state_version } = fold;
    const body: Omit<SessionBody, "state"> = { ...summaryAt(address, info), tokens, schedules, state_version };
    reply.type("application/json");
    return withField(body, "state", jsonTextOf(StoredState.load([...fold.state]).value));
  });

  app.delete(SESSION_PATH, async (request, reply) => {
    const address = addressIn(request, gateway);
    await agents.get(agentPathOf(address));
    const erased = await store.erase({ address });
    // Only frees the node's memory sooner: the lock is void whether or not it hears.
    if (erased?.holder)
      await nodeOf(erased.holder)
        .drop({ address, epoch: erased.epoch })
        .catch(() => {});
    return reply.code(204).send();
  });

  app.post(`${SESSION_PATH}/retry`, async (request) => {
    const address = addressIn(request, gateway);
    const describe = async (): Promise<SessionInfo> => orNotFound(gateway, address, await store.describe({ address }));
    if ((await describe()).fault) {
      await load(address).catch((error) => {
        if (isUnavailable(error)) throw error;
        throw new DormouseError("session_faulty", `the session still cannot be read: ${messageOf(error)}`);
      });
      await store.clearFault({ address });
    }
    return summaryAt(address, await describe());
  });

  app.post(`${SESSION_PATH}/hibernate`, async (request, reply) => {
    const address = addressIn(request, gateway);
    const signal = whileWanted(reply, gateway, waitIn(request, HIBERNATE_WAIT_MS));
    const describe = async (): Promise<SessionInfo> => orNotFound(gateway, address, await store.describe({ address }));
    let info = await describe();
    while (!info.fault && (info.holder || info.busy)) {
      const { holder, epoch } = info;
      const asked = holder ? nodeOf(holder).hibernate({ address }) : sleep(RECHECK_MS);
      await asked.catch(() => sleep(RECHECK_MS));
      info = await describe();
      // It slept, and a later task has woken it again already.
      if (holder && info.holder === holder && info.epoch > epoch) break;
      if (signal.aborted && (info.holder || info.busy)) return reply.code(202).send(summaryAt(address, info));
    }
    return summaryAt(address, info);
  });

  app.get<{ Params: { agent: string } }>(
    "/v1/agents/:agent/sessions",
    async (request): Promise<Page<SessionSummary>> => {
      assertPercentEncoded(request);
      const { limit, cursor, status, prefix } = parse(listQuery, request.query, "query");
      const { agent } = request.params;
      const agentPath = agentPathOf(addressOf({ tenant: request.tenant, agent, sessionId: "-" }, config.limits));
      await agents.get(agentPath);
      const items: SessionSummary[] = [];
      let after = cursor;
      // One more than a page shows whether another page follows.
      let step = Math.min(SCAN_STEP, limit + 1);
      const hot = (status && status !== "archived") || undefined;
      for (let scanned = 0; scanned < MAX_SCANNED; scanned += step, step = Math.min(SCAN_STEP, 2 * step)) {
        const sessions = await store.listSessions({ agentPath, prefix, after, limit: step, hot });
        for (const { sessionId, info } of sessions) {
          const summary = info && summaryOf(agent, sessionId, info);
          if (summary && (status ?? summary.status) === summary.status) {
            if (items.length === limit) return { items, next_cursor: cursorAfter(after as string) };
            items.push(summary);
          }
          after = sessionId;
        }
        if (sessions.length < step) return { items, next_cursor: null };
      }
      return { items, next_cursor: cursorAfter(after as string) };
    },
  );
}
