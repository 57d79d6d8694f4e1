import { retry } from "../bus/retry.ts";
import { everyAgent } from "../journal/every-agent.ts";
import { type PrewarmState, prewarmAt } from "../policy/prewarm.ts";
import { type Address, addressOf } from "../protocol/address.ts";
import { DEFAULT_LIMITS } from "../protocol/limits.ts";
import type { AgentVersion, Prewarm } from "../protocol/manifest.ts";
import { subjects } from "../protocol/subjects.ts";
import type { ServiceContext } from "./service.ts";

/** Deploys are announced; this only covers an announcement that was lost. */
const REFRESH_MS = 5 * 60_000;
/** The ids were checked at the deploy. */
const ANY_ID = { ...DEFAULT_LIMITS, sessionIdBytes: Number.POSITIVE_INFINITY };

export interface PrewarmRun {
  agent: AgentVersion;
  agentPath: string;
  plan: Prewarm;
  sessions: Set<Address>;
  runAt: number;
}

interface Entry {
  keepsAll: boolean;
  kept: Set<Address>;
  plans: (Omit<PrewarmRun, "runAt"> & PrewarmState)[];
}

/** Which sessions are to be awake, by every agent's `keepAwake` and `prewarm`. */
export class Timetable {
  readonly #context: ServiceContext;
  readonly #deployedAt = new Map<string, number>();
  /** Only of agents that have either. */
  readonly #entries = new Map<string, Entry>();
  #reading = false;

  constructor(context: ServiceContext) {
    this.#context = context;
    context.bus.listen<AgentVersion>(subjects.deploys, (agent) => this.note(agent));
    context.bus.onConnectionChange((connected) => connected && void this.#read());
    setInterval(() => void this.#read(), REFRESH_MS).unref();
    void this.#read();
  }

  knows(agentPath: string): boolean {
    return this.#deployedAt.has(agentPath);
  }

  note(agent: AgentVersion): void {
    const { tenant, manifest, deployedAt } = agent;
    const { name, keepAwake, prewarm = [] } = manifest;
    const agentPath = `${tenant}.${name}`;
    if (deployedAt <= (this.#deployedAt.get(agentPath) ?? Number.NEGATIVE_INFINITY)) return;
    this.#deployedAt.set(agentPath, deployedAt);
    this.#entries.delete(agentPath);
    if (!keepAwake && prewarm.length === 0) return;
    const addresses = (ids: string[]): Set<Address> =>
      new Set(ids.map((sessionId) => addressOf({ tenant, agent: name, sessionId }, ANY_ID)));
    this.#entries.set(agentPath, {
      keepsAll: keepAwake === true,
      kept: addresses(Array.isArray(keepAwake) ? keepAwake : []),
      plans: prewarm.map((plan) => {
        return { agent, agentPath, plan, sessions: addresses(plan.sessions), runAt: undefined, changesAt: 0 };
      }),
    });
  }

  /** Whether the session may not hibernate by itself now. */
  keepsAwake(agentPath: string, address: Address): boolean {
    const entry = this.#entries.get(agentPath);
    if (!entry) return false;
    if (entry.keepsAll || entry.kept.has(address)) return true;
    return entry.plans.some((plan) => plan.sessions.has(address) && isInForce(plan));
  }

  /** The sessions that are to be awake now and are named by their ids. */
  named(): Address[] {
    const lists = [...this.#entries.values()].map(({ kept }) => kept).concat(this.runs().map((run) => run.sessions));
    return lists.flatMap((list) => [...list]);
  }

  /** Those in force now. */
  runs(): PrewarmRun[] {
    return [...this.#entries.values()].flatMap(({ plans }) => plans.filter(isInForce).map((run) => ({ ...run })));
  }

  async #read(): Promise<void> {
    if (this.#reading) return;
    this.#reading = true;
    const readAll = async (): Promise<void> => {
      for await (const agent of everyAgent(this.#context.store)) this.note(agent);
    };
    await retry(readAll, () => true).catch((err) => this.#context.log.error({ err }, "could not list the agents"));
    this.#reading = false;
  }
}

function isInForce<Plan extends Entry["plans"][number]>(plan: Plan): plan is Plan & PrewarmRun {
  const now = Date.now();
  if (now >= plan.changesAt) Object.assign(plan, prewarmAt(plan.plan, now));
  return plan.runAt !== undefined;
}
