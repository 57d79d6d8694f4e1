import type { AgentDirectory } from "../../libs/journal/agents.ts";
import type { ServiceContext } from "../../libs/platform/service.ts";
import type { Address } from "../../libs/protocol/address.ts";
import { DormouseError, messageOf } from "../../libs/protocol/errors.ts";
import type { AgentVersion } from "../../libs/protocol/manifest.ts";
import { subjects } from "../../libs/protocol/subjects.ts";
import { fetchBundle } from "./bundles.ts";
import { PULSE_MS } from "./guest-link.ts";
import type { Sandboxes } from "./sandboxes.ts";
import { Version } from "./version.ts";

/** For the shared sandbox, once all its sessions are hibernated. A later wake takes a warm one from the pool. */
const VACANT_MS = 20_000;
/** For a version that a deploy has replaced. */
const UNUSED_WHEN_OLD_MS = 2000;

const pathOf = ({ tenant, manifest }: AgentVersion): string => `${tenant}.${manifest.name}`;

/** The agents' versions that this node has loaded. Unused ones are dropped, sandbox and all. */
export class Versions {
  readonly #context: ServiceContext;
  readonly #agents: AgentDirectory;
  readonly #sandboxes: Sandboxes;
  readonly #loaded = new Map<string, Version>();
  readonly #onCrowdedOut: (addresses: Address[]) => void;
  readonly #loading = new Map<string, Promise<Version>>();

  constructor(
    context: ServiceContext,
    agents: AgentDirectory,
    sandboxes: Sandboxes,
    onCrowdedOut: (addresses: Address[]) => void,
  ) {
    this.#onCrowdedOut = onCrowdedOut;
    this.#context = context;
    this.#agents = agents;
    this.#sandboxes = sandboxes;
    context.bus.listen<AgentVersion>(subjects.deploys, (agent) => {
      this.#drainOld(agent);
      this.#warm(agent);
    });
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

  collectGarbage(): void {
    for (const version of this.#loaded.values()) version.collectGarbage();
  }

  async #load(key: string, lookUp: AgentVersion | Promise<AgentVersion | null>): Promise<Version> {
    const { store } = this.#context;
    const agent = await lookUp;
    if (!agent) throw new DormouseError("not_found", "the version that the turn began on is not registered");
    this.#warm(agent);
    const version = new Version(agent, await fetchBundle(store, agent), this.#sandboxes, this.#context);
    version.onCrowdedOut = this.#onCrowdedOut;
    this.#loaded.set(key, version);
    return version;
  }

  #pulse(): void {
    for (const [key, version] of this.#loaded) {
      version.pulse();
      if (version.users > 0) continue;
      const current = this.#agents.peek(pathOf(version.agent));
      const replaced = current?.version !== version.agent.version;
      const unusedMs = performance.now() - version.lastUsedAt;
      if (unusedMs >= VACANT_MS && version.isVacant) version.releaseShared();
      if (unusedMs < (replaced ? UNUSED_WHEN_OLD_MS : this.#context.config.sandbox.reapTimeMs)) continue;
      this.#loaded.delete(key);
      version.close();
      if (current) this.#drainOld(current);
    }
  }

  /** A turn that needs what cannot be had fails by itself, with the same reason. */
  #warm(agent: AgentVersion): void {
    this.#sandboxes.warm(agent).catch((error) => {
      const fields = { tenant: agent.tenant, agent: agent.manifest.name, reason: messageOf(error) };
      this.#context.log.warn(fields, "could not prepare an agent's sandboxes");
    });
  }

  #drainOld(current: AgentVersion): void {
    const path = pathOf(current);
    const loaded = [...this.#loaded.values()].map(({ agent }) => agent).filter((agent) => pathOf(agent) === path);
    this.#sandboxes.keepOnly(path, [current, ...loaded]);
  }
}
