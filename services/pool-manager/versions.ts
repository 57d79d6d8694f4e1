import type { AgentDirectory } from "../../libs/journal/agents.ts";
import type { ServiceContext } from "../../libs/platform/service.ts";
import { DormouseError } from "../../libs/protocol/errors.ts";
import type { AgentVersion } from "../../libs/protocol/manifest.ts";
import type { WarmPool } from "../../libs/sandbox/pool.ts";
import { fetchBundle } from "./bundles.ts";
import { type GuestLink, PULSE_MS } from "./guest-link.ts";
import { Version } from "./version.ts";

/** For the shared sandbox, once all its sessions are hibernated. A later wake takes a warm one from the pool. */
const VACANT_MS = 20_000;
const UNUSED_MS = 5 * 60_000;
/** For a version that a deploy has replaced. */
const UNUSED_WHEN_OLD_MS = 2000;

/** The agents' versions that this node has loaded. Unused ones are dropped, sandbox and all. */
export class Versions {
  readonly #context: ServiceContext;
  readonly #agents: AgentDirectory;
  readonly #pool: WarmPool<GuestLink>;
  readonly #loaded = new Map<string, Version>();
  readonly #loading = new Map<string, Promise<Version>>();

  constructor(context: ServiceContext, agents: AgentDirectory, pool: WarmPool<GuestLink>) {
    this.#context = context;
    this.#agents = agents;
    this.#pool = pool;
    setInterval(() => this.#pulse(), PULSE_MS).unref();
  }

  /** The agent's current version, unless one is named. */
  async get(agentPath: string, version: string | undefined): Promise<Version> {
    const current =
      version === undefined ? (this.#agents.peek(agentPath) ?? (await this.#agents.get(agentPath))) : undefined;
    const key = `${agentPath}.${version ?? current?.version}`;
    const known = this.#loaded.get(key) ?? this.#loading.get(key);
    if (known) return known;
    const loading = this.#load(key, current ?? this.#context.store.getAgent({ agentPath, version }));
    this.#loading.set(key, loading);
    return loading.finally(() => this.#loading.delete(key));
  }

  async #load(key: string, lookUp: AgentVersion | Promise<AgentVersion | null>): Promise<Version> {
    const { store } = this.#context;
    const agent = await lookUp;
    if (!agent) throw new DormouseError("not_found", "the version that the turn began on is not registered");
    const version = new Version(agent, await fetchBundle(store, agent), this.#pool, this.#context);
    this.#loaded.set(key, version);
    return version;
  }

  #pulse(): void {
    for (const [key, version] of this.#loaded) {
      version.pulse();
      if (version.users > 0) continue;
      const { tenant, manifest } = version.agent;
      const replaced = this.#agents.peek(`${tenant}.${manifest.name}`)?.version !== version.agent.version;
      const unusedMs = performance.now() - version.lastUsedAt;
      if (unusedMs >= VACANT_MS && version.isVacant) version.releaseShared();
      if (unusedMs < (replaced ? UNUSED_WHEN_OLD_MS : UNUSED_MS)) continue;
      this.#loaded.delete(key);
      version.close();
    }
    this.#makeRoom();
  }

  /** When turns are queueing for a full pool, the shared sandboxes that have been unused longest give way. */
  #makeRoom(): void {
    const { starting, idle, taken } = this.#pool.counts();
    let wanted = starting + idle + taken < this.#context.config.sandbox.maxTotal ? 0 : this.#pool.waiting - starting;
    if (wanted <= 0) return;
    for (const version of [...this.#loaded.values()].sort((a, b) => a.lastUsedAt - b.lastUsedAt)) {
      if (wanted > 0 && version.releaseShared()) wanted--;
    }
  }
}
