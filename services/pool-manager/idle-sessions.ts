import type { AgentDirectory } from "../../libs/journal/agents.ts";
import type { HeldSession } from "../../libs/journal/held-session.ts";
import { agentPathOf } from "../../libs/protocol/address.ts";
import type { HibernationReason } from "../../libs/protocol/records.ts";

const SWEEP_MS = 100;
/** So that many sessions falling asleep together do not hold up those at work. */
const MAX_PER_SWEEP = 500;

/** Hibernates sessions that have been idle for their agent's `idleTimeout`, and the longest idle when the node is full. */
export class IdleSessions {
  readonly #agents: AgentDirectory;
  readonly #excess: () => number;
  /** By agent, then longest idle first, with the time at which each became idle. */
  readonly #byAgent = new Map<string, Map<HeldSession, number>>();

  /** `excess` says by how many sessions the node is over its limit. */
  constructor(agents: AgentDirectory, excess: () => number) {
    this.#agents = agents;
    this.#excess = excess;
    setInterval(() => this.#sweep(), SWEEP_MS).unref();
  }

  add(session: HeldSession): void {
    const agentPath = agentPathOf(session.address);
    const sessions = this.#byAgent.get(agentPath) ?? new Map<HeldSession, number>();
    sessions.delete(session);
    this.#byAgent.set(agentPath, sessions.set(session, performance.now()));
  }

  remove(session: HeldSession): void {
    this.#byAgent.get(agentPathOf(session.address))?.delete(session);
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
        this.#hibernate(session, "idle");
      }
    }
    for (let excess = Math.min(budget, this.#excess()); excess > 0; excess--) {
      const firsts = [...this.#byAgent.values()].flatMap((sessions) =>
        sessions.size > 0 ? [sessions.entries().next().value] : [],
      );
      const [oldest] = (firsts as [HeldSession, number][]).sort((a, b) => a[1] - b[1]);
      if (!oldest) return;
      this.#hibernate(oldest[0], "capacity");
    }
  }

  #hibernate(session: HeldSession, reason: HibernationReason): void {
    this.remove(session);
    // One that is deciding on a dispatch comes back here when it is idle again.
    if (session.core.idle) session.handle({ type: "hibernate", reason });
  }
}
