import { type Dispatch, HEARTBEAT_MS } from "../../../libs/protocol/fleet.ts";
import { STORE_FULL } from "../../../libs/session/inbox.ts";
import type { Caller } from "../../../libs/session/messages.ts";
import { Process } from "../world.ts";
import { HeldSession } from "./held-session.ts";

/** Holds sessions, each woken by the first dispatch for it. Without `runsTurns` it only journals tasks. */
export class Node extends Process {
  readonly fleet;
  readonly runsTurns: boolean;
  readonly held = new Map<string, HeldSession>();
  status: "ready" | "draining" | "gone" = "ready";
  readonly #opening = new Set<string>();
  #attempts = 0;
  #beatWasLost = false;

  constructor(fleet, name: string, runsTurns: boolean) {
    super(fleet.world, name);
    this.fleet = fleet;
    this.runsTurns = runsTurns;
    if (runsTurns) this.every(HEARTBEAT_MS, () => this.#beat());
  }

  dispatch(dispatch: Dispatch, caller: Caller): void {
    const { address } = dispatch;
    if (this.held.has(address)) this.held.get(address).handle({ type: "dispatch", dispatch, caller, now: 0 });
    else if (this.#opening.has(address)) caller({ retry: true });
    else this.#open(dispatch, caller);
  }

  /** A graceful stop, which hands on the turns that are still running after `patience`. */
  drain(patience: number): void {
    this.status = "draining";
    for (const session of [...this.held.values()]) session.handle({ type: "drain" });
    this.after(patience, () => {
      if (this.held.size > 0) this.fleet.checker.lostNodes.add(this.name);
      for (const session of [...this.held.values()]) session.handle({ type: "drain", now: true });
    });
    this.after(patience + 1000, () => {
      this.status = "gone";
      this.#beat();
      this.dead = true;
    });
  }

  #open(dispatch: Dispatch, caller: Caller): void {
    const { address, tasks, full } = dispatch;
    const keys = tasks.map(({ key }) => key);
    const request = { address, node: this.name, attempt: ++this.#attempts, create: keys.length > 0 && !full, keys };
    this.#opening.add(address);
    this.fleet.store.ask(this, "lock", request, (lock = { refused: "stale" }) => {
      this.#opening.delete(address);
      if ("heldBy" in lock) return caller(lock);
      if (lock.refused === "absent") return caller({ verdicts: tasks.map(() => STORE_FULL) });
      if (lock.refused) return caller({ retry: true });
      const session = new HeldSession(this, request, lock);
      this.held.set(address, session);
      session.handle({ type: "dispatch", dispatch, caller, allNew: lock.allNew, now: 0 });
      if (this.status !== "ready") session.handle({ type: "drain" });
    });
  }

  /** Never lost twice running nor held up for long: a longer silence is the loss of the node, a fault of its own. */
  #beat(): void {
    const { network, schedulers } = this.fleet;
    const { random } = this.world;
    this.#beatWasLost = !this.#beatWasLost && random.percent(network.weather.drop);
    if (this.#beatWasLost) return;
    const beat = { node: this.name, status: this.status };
    for (const scheduler of schedulers) {
      const delay = random.percent(network.weather.delay) ? random.below(2 * HEARTBEAT_MS) : 0;
      network.carry(this, scheduler, delay, () => scheduler.nodes.nodeBeat(beat));
    }
  }
}
