import { type Address, addressOf, peerOf, resolvePeer, tenantOf } from "../protocol/address.ts";
import { messageOf } from "../protocol/errors.ts";
import type { AskMessage } from "../protocol/guest.ts";
import { type Limits, overLimit } from "../protocol/limits.ts";
import type { Accepted, Ask, CallSite, Posted, Purpose, ResponsePart } from "../protocol/records.ts";
import { type TaskKey, taskKeyFor } from "../protocol/task-key.ts";
import type { Gate } from "./gate.ts";
import type { Waits } from "./waits.ts";

type Call = Extract<Ask, { kind: "call" | "send" }>;
type Probe = Extract<Purpose, { kind: "probe" }>;

/** A cycle of more sessions than this goes unnoticed; a probe must fit in a record. */
const MAX_PROBE_PATH = 128;

/** Made from the effect's id, so that a repeat is the same task. */
export const childKeyOf = (caller: Address, task: TaskKey, effect: number): TaskKey =>
  taskKeyFor(caller, `${task} ${effect}`);

/** A turn's calls to other agents. Every message leaves through the outbox, as a `posted` record. */
export class Calls {
  readonly #address: Address;
  readonly #gate: Gate;
  readonly #waits: Waits;
  readonly #limits: Limits;

  constructor(address: Address, gate: Gate, waits: Waits, limits: Limits) {
    this.#address = address;
    this.#gate = gate;
    this.#waits = waits;
    this.#limits = limits;
  }

  get anyOpen(): boolean {
    for (const { kind } of this.#gate.fold.turn?.waits.open.values() ?? []) if (kind === "call") return true;
    return false;
  }

  /** Follows the call's `asked` record. */
  start(task: Accepted, { effect, data }: AskMessage, call: Call, declared: readonly string[]): void {
    const refuse = (code: string, message: string): void => this.#waits.answer(effect, { error: { code, message } });
    const site = this.#siteOf(task, effect);
    if ("agent" in call && !declared.includes(call.agent)) {
      refuse("forbidden", `the agent may not reach ${JSON.stringify(call.agent)}: add it to its \`calls\` list`);
    } else if (call.kind === "call" && site.depth > this.#limits.callDepth) {
      refuse("limit_exceeded", overLimit("the depth of calls", "callDepth", this.#limits.callDepth));
    } else {
      try {
        const { busy, files } = call;
        const purpose: Purpose = { kind: "task", busy, files, caller: call.kind === "call" ? site : undefined };
        this.#gate.append({
          type: "posted",
          ...this.#childOf(task.key, effect, call, declared),
          trace: task.trace,
          purpose,
          site,
          data,
        });
        this.#gate.hurry();
      } catch (error) {
        refuse("invalid_request", messageOf(error));
      }
    }
  }

  /** Cancels the tasks that the turn is still waiting for. */
  cancelAll(task: Accepted): void {
    for (const [effect, call] of this.#openCalls()) this.#cancel(task, effect, call);
  }

  answered(key: TaskKey, effect: number, data: Uint8Array, error: ResponsePart["error"]): void {
    const { turn } = this.#gate.fold;
    const kind = turn?.key === key && turn.waits.open.get(effect)?.kind;
    if (kind === "call" || kind === "send") this.#waits.answer(effect, error ? { error } : { data });
  }

  /**
   * A call that queues behind a turn waits for whatever that turn waits for. A probe follows those waits from session
   * to session, and if it gets back to the turn that made the call, the call can never be answered (Chandy, Misra and
   * Haas). That also finds two sessions that call each other at once, which no list of callers would.
   */
  probe(key: TaskKey, { origin, path }: Probe): void {
    const { turn, inbox } = this.#gate.fold;
    const task = inbox.get(key);
    // A call that `receive` takes on arrival is not stuck. It is once the turn that took it calls its caller.
    if (!turn || !task || (path.length === 0 && turn.waits.offered.has(key))) return;
    const self = peerOf(this.#address);
    if (origin.peer === self && origin.key === turn.key) {
      this.#breakCycle(inbox.get(turn.key) as Accepted, origin.effect, [self, ...path, self]);
    } else if (!path.includes(self) && path.length < MAX_PROBE_PATH) {
      const purpose: Probe = { kind: "probe", origin, path: [...path, self] };
      const children = this.#openCalls().map(([effect, call]) => this.#childOf(turn.key, effect, call));
      const bySession = new Map(children.map((child) => [typeof child.to === "string" ? child.to : child.key, child]));
      // When a wide fan-out's tasks all call back, each one's probe needs to go only to itself.
      const direct = bySession.get(resolvePeer(this.#address, origin.peer));
      for (const child of direct ? [direct] : bySession.values())
        this.#gate.append({ type: "posted", ...child, trace: task.trace, purpose });
    }
  }

  #breakCycle(task: Accepted, effect: number, cycle: string[]): void {
    const call = this.#gate.fold.turn?.waits.open.get(effect);
    if (call?.kind !== "call") return;
    const names = cycle.map((peer) => peer.slice(0, peer.indexOf(".")));
    // The task's end answers the call. Were the turn told now, it might finish and let the task start.
    this.#cancel(task, effect, call, names.join(" → "));
  }

  #cancel(task: Accepted, effect: number, call: Call, cycle?: string): void {
    const site = this.#siteOf(task, effect);
    const purpose: Purpose = { kind: "cancel", caller: site, cycle };
    this.#gate.append({ type: "posted", ...this.#childOf(task.key, effect, call), trace: task.trace, purpose, site });
    this.#gate.hurry();
  }

  #openCalls(): [effect: number, call: Call][] {
    return [...(this.#gate.fold.turn?.waits.open ?? [])].filter((it): it is [number, Call] => it[1].kind === "call");
  }

  #siteOf({ key, caller }: Accepted, effect: number): CallSite {
    return { peer: peerOf(this.#address), key, effect, depth: (caller?.depth ?? 0) + 1 };
  }

  /** Only the call itself names the `agents` that routing may choose. A cancel or a probe follows it. */
  #childOf(task: TaskKey, effect: number, call: Call, agents: readonly string[] = []): Pick<Posted, "to" | "key"> {
    const key = childKeyOf(this.#address, task, effect);
    const { session } = call;
    if ("skill" in call) return { to: { skill: call.skill, session, agents }, key };
    const tenant = tenantOf(this.#address);
    return { to: addressOf({ tenant, agent: call.agent, sessionId: session ?? `call-${key}` }, this.#limits), key };
  }
}
