import type { Bus } from "../bus/bus.ts";
import { DormouseError } from "../protocol/errors.ts";
import type { AgentVersion } from "../protocol/manifest.ts";
import type { StoreApi } from "../protocol/store.ts";
import { subjects } from "../protocol/subjects.ts";

/** Deploys are announced; this only covers an announcement that was lost. */
const REFRESH_MS = 5000;

/** Each agent's current version, kept at hand. */
export class AgentDirectory {
  readonly #store: StoreApi;
  readonly #known = new Map<string, { agent: AgentVersion; checkedAt: number }>();

  constructor(bus: Bus, store: StoreApi) {
    this.#store = store;
    bus.listen<AgentVersion>(subjects.deploys, (agent) => this.#remember(agent));
    bus.onConnectionChange(() => this.#known.clear());
  }

  /** `agentPath` is `<tenant>.<agent>`. */
  peek(agentPath: string): AgentVersion | undefined {
    const known = this.#known.get(agentPath);
    if (known && performance.now() - known.checkedAt > REFRESH_MS) {
      known.checkedAt = performance.now();
      this.#fetch(agentPath).catch(() => {});
    }
    return known?.agent;
  }

  async get(agentPath: string): Promise<AgentVersion> {
    return this.peek(agentPath) ?? this.#fetch(agentPath);
  }

  async #fetch(agentPath: string): Promise<AgentVersion> {
    const agent = await this.#store.getAgent({ agentPath });
    if (agent) return this.#remember(agent);
    throw new DormouseError("unknown_agent", `no agent named "${agentPath.split(".")[1]}" is deployed`);
  }

  #remember(agent: AgentVersion): AgentVersion {
    const agentPath = `${agent.tenant}.${agent.manifest.name}`;
    const known = this.#known.get(agentPath)?.agent;
    const latest = known && known.deployedAt > agent.deployedAt ? known : agent;
    this.#known.set(agentPath, { agent: latest, checkedAt: performance.now() });
    return latest;
  }
}
