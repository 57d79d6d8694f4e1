import { decided } from "../../../libs/platform/decisions.ts";
import { rethrowRedisError } from "../../../libs/platform/redis.ts";
import type { ServiceContext } from "../../../libs/platform/service.ts";
import { type Address, addressOf, partsOf } from "../../../libs/protocol/address.ts";
import { errorOf, type Refusal } from "../../../libs/protocol/errors.ts";
import type { Route, RouteRequest, RoutingApi } from "../../../libs/protocol/routing.ts";
import type { StoreApi } from "../../../libs/protocol/store.ts";
import { stampOf, type TaskKey, taskIdOf } from "../../../libs/protocol/task-key.ts";
import { STORE_FULL } from "../../../libs/session/inbox.ts";
import type { Scripts } from "../scripts.ts";
import { workerName } from "../versions/deploys.ts";
import { indexed } from "../versions/indexing.ts";
import { agentsPrefix } from "../versions/keys.ts";
import { lanes } from "./lanes.ts";
import { type Job, type Plan, planSession, planWorker, type StoredRoute } from "./plans.ts";
import { readStaffs } from "./staffs.ts";

const DAY_MS = 86_400_000;
/** The outbox may deliver an agent's task again, also after the whole fleet has been down for days. */
const AGENTS_KEEP_MS = 7 * DAY_MS;

const routeKey = (tenant: string, key: TaskKey): string => `${agentsPrefix(tenant)}route:${key}`;

/**
 * Finds the session for a task that names a skill. A batch of tasks costs one read of the workers and one write,
 * which is refused if another state-store has routed to them in between.
 */
export class Router implements RoutingApi {
  readonly #context: ServiceContext;
  readonly #scripts: Scripts;
  readonly #isFull: () => boolean;
  readonly #store: () => StoreApi;
  readonly #enqueue = lanes((jobs: Job[]) => this.#routeAll(jobs));

  constructor(context: ServiceContext, scripts: Scripts, isFull: () => boolean, store: () => StoreApi) {
    this.#context = context;
    this.#scripts = scripts;
    this.#isFull = isFull;
    this.#store = store;
  }

  async route(job: Job): Promise<Route> {
    const { tenant, skill, session, caller } = job;
    // Before it can fail the rest of its batch.
    if (session !== undefined) addressOf({ tenant, agent: "any", sessionId: session }, this.#context.config.limits);
    const route = await this.#enqueue(JSON.stringify([tenant, skill, caller?.agents]), job);
    if ("refusal" in route) throw errorOf(route.refusal);
    return route;
  }

  async reroute({ refusedBy, code, ...request }: RouteRequest & { refusedBy: Address; code: Refusal["code"] }) {
    const { tenant, key } = request;
    const routed = `${agentsPrefix(tenant)}routed:${partsOf(refusedBy).agent}`;
    await this.#scripts.redis.zrem(routed, `${workerName(this.#scripts, refusedBy)} ${key}`).catch(rethrowRedisError);
    const mayBar = code === "session_faulty" || code === "task_deleted";
    const isFree = code === "no_worker" || (mayBar && (await this.#bar(request, refusedBy)));
    return isFree ? this.route({ ...request, replaces: refusedBy }) : { address: refusedBy };
  }

  /** The session that a task has been routed to, if any. */
  async peek(tenant: string, key: TaskKey): Promise<(Route & { head?: number }) | undefined> {
    const route = JSON.parse((await this.#scripts.redis.get(routeKey(tenant, key)).catch(rethrowRedisError)) ?? "{}");
    return route.address && route;
  }

  /** A call's route is kept until the call is answered, since a cancel has to find it. */
  async answered(tenant: string, key: TaskKey): Promise<void> {
    await this.#scripts.redis.pexpire(routeKey(tenant, key), AGENTS_KEEP_MS, "NX").catch(rethrowRedisError);
  }

  /** Makes sure that a faulty session never accepts the task, unless it has already. Copies may still be on their way. */
  async #bar({ tenant, key }: RouteRequest, address: Address): Promise<boolean> {
    const [info, route] = await Promise.all([this.#store().describe({ address }), this.peek(tenant, key)]);
    const head = info?.head ?? 0;
    // Its older task keys may be in an archive, which may be what cannot be read.
    const isUntouched = route?.address === address && route.head === head;
    const lacksIt = isUntouched || (await this.#store().lookUp({ address, keys: [key] }))[0] === null;
    return (await this.#scripts.onOwner("bar-task", address, key, stampOf(key), lacksIt ? head : "")) === 1;
  }

  async #routeAll(jobs: Job[]): Promise<StoredRoute[]> {
    const { tenant, skill, caller } = jobs[0] as Job;
    const { limits } = this.#context.config;
    await indexed(this.#scripts);
    for (;;) {
      const [candidates, stored] = await Promise.all([
        readStaffs(this.#scripts, tenant, skill, caller?.agents),
        this.#scripts.redis.mget(jobs.map(({ key }) => routeKey(tenant, key))).catch(rethrowRedisError),
      ]);
      const planned = new Map<TaskKey, Plan>();
      const plans = await Promise.all(
        jobs.map((job, index): Plan | Promise<Plan> => {
          if (!job.caller && this.#isFull()) return { route: { refusal: STORE_FULL } };
          if (job.session !== undefined) return planSession(job, job.session, candidates, limits, this.#store());
          // A repeat keeps its route, so it must not take a free worker from the next task.
          const old = stored[index];
          const known = old ? { route: JSON.parse(old) } : planned.get(job.key);
          const plan = known && !job.replaces ? known : planWorker(job, candidates, limits);
          planned.set(job.key, plan);
          return plan;
        }),
      );
      const replies = await this.#scripts.run<(Buffer | number)[] | null>(
        "write-routes",
        agentsPrefix(tenant),
        JSON.stringify(candidates.staffs.map(({ basis }) => basis)),
        JSON.stringify(jobs.map((job, index) => this.#writeOf(job, plans[index] as Plan))),
      );
      if (!replies) continue;
      return replies.map((reply, index) =>
        Buffer.isBuffer(reply) ? JSON.parse(String(reply)) : this.#announced(jobs[index] as Job, plans[index] as Plan),
      );
    }
  }

  /** An agent's refusal is stored too: its task must not run after all when the outbox delivers it again. */
  #writeOf({ key, session, caller, replaces }: Job, { route }: Plan): object {
    if ("refusal" in route) return { key, replaces, route: caller && JSON.stringify(route), keepMs: AGENTS_KEEP_MS };
    const { address, forWorker: made } = route;
    const keepMs = !caller ? DAY_MS : caller.waits ? undefined : AGENTS_KEEP_MS;
    const worker = session === undefined ? workerName(this.#scripts, address) : undefined;
    return { key, replaces, route: JSON.stringify(route), keepMs, worker, made, agent: partsOf(address).agent };
  }

  #announced({ tenant, key, skill, replaces }: Job, { route, reason }: Plan): StoredRoute {
    if ("refusal" in route) return route;
    const { agent, sessionId } = partsOf(route.address);
    const details = {
      skill,
      task_id: taskIdOf(route.address, key),
      moved_from: replaces && partsOf(replaces).sessionId,
    };
    decided(this.#context, {
      type: "task.routed",
      reason: reason as string,
      tenant,
      agent,
      session_id: sessionId,
      ...details,
    });
    return route;
  }
}
