import { assignWorker, DEFAULT_MAX_WORKERS, noRoute, type Staff, type Worker } from "../policy/workers.ts";
import { type Address, partsOf } from "../protocol/address.ts";
import { errorOf, type Refusal, refusalOf } from "../protocol/errors.ts";
import type { Manifest } from "../protocol/manifest.ts";
import type { SkillTarget } from "../protocol/records.ts";
import type { TaskKey } from "../protocol/task-key.ts";
import type { LoadedAgent } from "./loaded-agent.ts";
import type { MemorySession } from "./memory-session.ts";

/** Routes by skill as a fleet does. The workers that it makes are `worker-1`, `worker-2` and so on. */
export class MemoryRouter {
  readonly #manifests: Manifest[];
  readonly #sessionOf: (agent: string, sessionId: string) => MemorySession;
  readonly #made: MemorySession[] = [];
  readonly #routes = new Map<TaskKey, Address | Refusal>();
  #workerNumber = 0;

  constructor(agents: LoadedAgent[], sessionOf: (agent: string, sessionId: string) => MemorySession) {
    this.#manifests = agents.map(({ manifest }) => manifest).sort((a, b) => (a.name < b.name ? -1 : 1));
    this.#sessionOf = sessionOf;
  }

  /** The same key gets the same answer. */
  route(key: TaskKey, target: SkillTarget, caller: Address): Address | Refusal {
    let route = this.#routes.get(key);
    if (route) return route;
    try {
      route = this.choose(target, caller).address;
    } catch (error) {
      route = refusalOf(error);
    }
    this.#routes.set(key, route);
    return route;
  }

  choose({ skill, session, agents }: SkillTarget, caller: Address | undefined): MemorySession {
    const skilled = this.#manifests.filter(({ skills }) => skills.includes(skill));
    const allowed = skilled.filter(({ name }) => agents.includes(name));
    const refusal = noRoute(skill, skilled.length > 0, allowed.length > 0);
    if (allowed.length === 0) throw errorOf(refusal);
    if (session !== undefined) {
      const sessions = allowed.map(({ name }) => this.#sessionOf(name, session));
      return sessions.find(({ fold }) => fold.exists) ?? (sessions[0] as MemorySession);
    }
    const staffs = allowed.map((manifest) => this.#staffOf(manifest));
    const choice = assignWorker(staffs, caller, (agent) => this.#make(agent).address);
    if (!choice) throw errorOf(refusal);
    const { agent, sessionId } = partsOf(choice.worker.address);
    return this.#sessionOf(agent, sessionId);
  }

  #make(agent: string): MemorySession {
    const session = this.#sessionOf(agent, `worker-${++this.#workerNumber}`);
    if (session.fold.exists) return this.#make(agent);
    this.#made.push(session);
    return session;
  }

  #staffOf({ name, workers }: Manifest): Staff {
    const named = (workers?.sessions ?? []).map((id) => this.#workerOf(this.#sessionOf(name, id), false));
    const made = this.#made.filter(({ agent }) => agent.manifest.name === name).map((it) => this.#workerOf(it, true));
    return { agent: name, max: workers?.max ?? DEFAULT_MAX_WORKERS, unseen: 0, workers: [...named, ...made] };
  }

  #workerOf({ address, fold, journal, isAwake }: MemorySession, made: boolean): Worker {
    const coming = [...this.#routes].filter(([key, route]) => route === address && !journal.lookUp(key));
    const load = fold.inbox.size + coming.length;
    return { address, made, load, status: isAwake ? "awake" : "hibernated", activeAt: journal.entries.at(-1)?.at ?? 0 };
  }
}
