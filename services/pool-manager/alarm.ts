import { retry } from "../../libs/bus/retry.ts";
import type { AgentDirectory } from "../../libs/journal/agents.ts";
import type { HeldSession } from "../../libs/journal/held-session.ts";
import { agentPathOf, partsOf } from "../../libs/protocol/address.ts";

/** Node's timers do not reach much past three weeks, and do not follow a clock that is set. */
const LONGEST_TIMER_MS = 60_000;

/** Tells an awake session when something falls due. A hibernated one is woken by its scheduler. */
export class Alarm {
  readonly #session: HeldSession;
  readonly #agents: AgentDirectory;
  #at = Number.POSITIVE_INFINITY;
  #timer: NodeJS.Timeout | undefined;

  constructor(session: HeldSession, agents: AgentDirectory) {
    this.#session = session;
    this.#agents = agents;
  }

  set(at: number): void {
    clearTimeout(this.#timer);
    this.#at = at;
    const left = at - Date.now();
    if (left <= 0) this.#ring(at).catch((error) => at === this.#at && this.#session.fail(error));
    else if (Number.isFinite(left)) this.#timer = setTimeout(() => this.set(at), Math.min(left, LONGEST_TIMER_MS));
  }

  async #ring(at: number): Promise<void> {
    const { address } = this.#session;
    const isCurrent = (): boolean => at === this.#at;
    const { manifest } = await retry(() => this.#agents.get(agentPathOf(address)), isCurrent);
    const isDeclared = (name: string): boolean =>
      manifest.crons.some((cron) => cron.name === name && cron.session === partsOf(address).sessionId);
    if (isCurrent()) this.#session.handle({ type: "time", now: Date.now(), isDeclared });
  }
}
