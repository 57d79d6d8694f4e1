import { HEARTBEAT_MS, type Heartbeat } from "../protocol/fleet.ts";

/** A node is lost after this many of the scheduler's own beats without one of its own. */
export const BEATS_UNTIL_LOST = 2000 / HEARTBEAT_MS;

/**
 * Which nodes are there. Silence is counted in the scheduler's own beats as they come back from NATS, not in
 * time: while NATS is down, or the scheduler itself is paused, no node is blamed for it.
 */
export class Liveness {
  /** The nodes that are not draining. */
  ready: string[] = [];
  /** Those of them that have room for more sessions. */
  open: string[] = [];
  readonly #nodes = new Map<string, { draining: boolean; full: boolean; missed: number }>();
  #beatsHeard = 0;

  /** Whether every live node has had time to be heard, so that one never heard of can be called lost. */
  get settled(): boolean {
    return this.#beatsHeard >= BEATS_UNTIL_LOST;
  }

  isAlive(node: string): boolean {
    return this.#nodes.has(node);
  }

  isLost(node: string): boolean {
    return this.settled && !this.isAlive(node);
  }

  /** Gives whether the set of nodes changed. */
  nodeBeat({ node, status, full }: Extract<Heartbeat, { node: string }>): boolean {
    const before = this.#nodes.get(node);
    const draining = status === "draining";
    if (status === "gone") this.#nodes.delete(node);
    else this.#nodes.set(node, { draining, full: full === true, missed: 0 });
    const changed = status === "gone" || before?.draining !== draining;
    if (changed || before?.full !== (full === true)) this.#listReady();
    return changed;
  }

  /** It has refused a session, which counts until its next beat. */
  markFull(node: string): void {
    const state = this.#nodes.get(node);
    if (!state || state.full) return;
    state.full = true;
    this.#listReady();
  }

  /** Gives the nodes that are lost with this beat. */
  ownBeat(): string[] {
    this.#beatsHeard++;
    const lost: string[] = [];
    for (const [node, state] of this.#nodes) if (++state.missed > BEATS_UNTIL_LOST) lost.push(node);
    for (const node of lost) this.#nodes.delete(node);
    if (lost.length > 0) this.#listReady();
    return lost;
  }

  /** After an outage of NATS the nodes need time to reconnect too. */
  reconnected(): void {
    this.#beatsHeard = 0;
    for (const state of this.#nodes.values()) state.missed = 0;
  }

  #listReady(): void {
    this.ready = [...this.#nodes].filter(([, { draining }]) => !draining).map(([node]) => node);
    this.open = this.ready.filter((node) => !this.#nodes.get(node)?.full);
  }
}
