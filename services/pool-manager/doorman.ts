import type { HeldSessions } from "../../libs/journal/held-sessions.ts";
import { decided } from "../../libs/platform/decisions.ts";
import { shortageOf } from "../../libs/policy/capacity.ts";
import { agentPathOf } from "../../libs/protocol/address.ts";
import type { Dispatch, DispatchAnswer, Shortage } from "../../libs/protocol/fleet.ts";
import type { Node } from "./awake-session.ts";
import type { MemoryKeeper } from "./memory-keeper.ts";

const NO_ROOM: DispatchAnswer = { noRoom: true };

/** Lets a dispatch wake a session only while the node has room for it. An awake session is always served. */
export class Doorman {
  /** Called when there is room again. */
  onRoom: () => void = () => {};
  readonly #node: Node;
  readonly #sessions: HeldSessions;
  readonly #memory: MemoryKeeper;
  #announced: Shortage | undefined;

  constructor(node: Node, sessions: HeldSessions, memory: MemoryKeeper) {
    this.#node = node;
    this.#sessions = sessions;
    this.#memory = memory;
    memory.onSample = () => this.#announced && this.shortage();
  }

  dispatch(dispatch: Dispatch): Promise<DispatchAnswer> {
    const session = this.#sessions.get(dispatch.address);
    return session && !session.core.closing ? session.dispatch(dispatch) : this.#wake(dispatch);
  }

  /** Why the node can wake no more sessions, if it cannot. Announces each change. */
  shortage(): Shortage | undefined {
    const { idle, awake, waking, config, bus } = this.#node;
    const shortage = shortageOf({
      working: awake.size + waking.size - idle.size - idle.kept,
      kept: idle.kept,
      maxSessions: config.node.maxAwakeSessions,
      isNearlyFull: this.#memory.isNearlyFull,
      sessionsShare: () => this.#memory.sessionsShare(),
    });
    const before = this.#announced;
    if (shortage === before) return shortage;
    this.#announced = shortage;
    idle.onIdle = shortage && (() => void this.shortage());
    decided(this.#node, {
      type: shortage ? "node.full" : "node.open",
      reason: (shortage ?? before) as Shortage,
      node: bus.id,
    });
    if (!shortage) this.onRoom();
    return shortage;
  }

  async #wake(dispatch: Dispatch): Promise<DispatchAnswer> {
    const { address, wake } = dispatch;
    const isAdmitted = wake === "always" || this.#node.waking.has(address);
    if (!isAdmitted && (wake === "never" || this.shortage())) return NO_ROOM;
    this.#node.waking.add(address);
    try {
      // It may have to decide at once whether it is to be kept awake.
      const { timetable, agents } = this.#node;
      const agentPath = agentPathOf(address);
      if (!timetable.knows(agentPath))
        await agents.get(agentPath).then(
          (agent) => timetable.note(agent),
          () => {},
        );
      return await this.#sessions.dispatch(dispatch);
    } finally {
      this.#node.waking.delete(address);
    }
  }
}
