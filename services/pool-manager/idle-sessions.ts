import type { AgentDirectory } from "../../libs/journal/agents.ts";
import type { HibernationReason } from "../../libs/protocol/records.ts";

const SWEEP_MS = 100;
/** A deploy or the end of a prewarming can free any number of them, and tells nobody. */
const KEPT_SWEEP_MS = 1000;
/** So that many sessions falling asleep together do not hold up those at work. */
const MAX_PER_SWEEP = 500;
/** For memory, which cannot wait. */
const MAX_PER_ROUND = 5000;

export interface Sleeper {
  readonly agentPath: string;
  /** What hibernating it is thought to free. */
  readonly bytes: number;
  isKeptAwake(): boolean;
  hibernate(reason: HibernationReason): void;
}

/** Hibernates sessions that have been idle for their agent's `idleTimeout`, and the longest idle when room is needed. */
export class IdleSessions {
  /** Called when a session has stopped working, if set. */
  onIdle: (() => void) | undefined;
  readonly #agents: AgentDirectory;
  readonly #excess: () => number;
  /** By agent, then longest idle first, with the time at which each became idle. */
  readonly #byAgent = new Map<string, Map<Sleeper, number>>();
  readonly #kept = new Set<Sleeper>();
  #size = 0;

  /** `excess` says by how many sessions the node is over its limit. */
  constructor(agents: AgentDirectory, excess: () => number) {
    this.#agents = agents;
    this.#excess = excess;
    setInterval(() => this.#sweep(), SWEEP_MS).unref();
    setInterval(() => {
      for (const session of this.#kept) if (!session.isKeptAwake()) this.add(session);
    }, KEPT_SWEEP_MS).unref();
  }

  /** Those that may be hibernated. */
  get size(): number {
    return this.#size;
  }

  get kept(): number {
    return this.#kept.size;
  }

  add(session: Sleeper): void {
    this.remove(session);
    if (session.isKeptAwake()) {
      this.#kept.add(session);
    } else {
      const sessions = this.#byAgent.get(session.agentPath) ?? new Map<Sleeper, number>();
      if (sessions.size === 0) this.#byAgent.set(session.agentPath, sessions);
      sessions.set(session, performance.now());
      this.#size++;
    }
    this.onIdle?.();
  }

  remove(session: Sleeper): void {
    if (this.#byAgent.get(session.agentPath)?.delete(session)) this.#size--;
    else if (this.#kept.size > 0) this.#kept.delete(session);
  }

  /** Hibernates the least recently used until they add up to `bytes`. Gives how many they were. */
  free(bytes: number): number {
    let count = 0;
    for (let left = bytes; left > 0 && count < MAX_PER_ROUND; ) {
      const session = this.#longestIdle();
      if (!session) break;
      const weight = session.bytes;
      if (!this.hibernate(session, "memory")) continue;
      left -= weight;
      count++;
    }
    return count;
  }

  /** Gives false if it is to be kept awake after all. */
  hibernate(session: Sleeper, reason: HibernationReason): boolean {
    this.remove(session);
    const isKept = session.isKeptAwake();
    if (isKept) this.#kept.add(session);
    else session.hibernate(reason);
    return !isKept;
  }

  #sweep(): void {
    const now = performance.now();
    let budget = MAX_PER_SWEEP;
    for (const [agentPath, sessions] of this.#byAgent) {
      if (sessions.size === 0) this.#byAgent.delete(agentPath);
      const timeout = this.#agents.peek(agentPath)?.manifest.idleTimeoutMs;
      if (timeout === undefined) this.#agents.get(agentPath).catch(() => {});
      for (const [session, since] of sessions) {
        if (timeout === undefined || now - since < timeout || budget-- <= 0) break;
        this.hibernate(session, "idle");
      }
    }
    for (let excess = Math.min(budget, this.#excess()); excess > 0; excess--) {
      const session = this.#longestIdle();
      if (!session) return;
      this.hibernate(session, "capacity");
    }
  }

  #longestIdle(): Sleeper | undefined {
    let oldest: [Sleeper, number] | undefined;
    for (const sessions of this.#byAgent.values()) {
      const [first] = sessions;
      if (first && (!oldest || first[1] < oldest[1])) oldest = first;
    }
    return oldest?.[0];
  }
}
