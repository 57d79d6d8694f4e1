import type { EgressRules } from "../../libs/egress/rules.ts";
import { Sockets } from "../../libs/egress/sockets.ts";
import type { Address } from "../../libs/protocol/address.ts";
import { BusyMap } from "../../libs/protocol/busy-map.ts";
import {
  type HttpRequest,
  isControlMessage,
  type RunTurn,
  type SideMessage,
  type ToGuest,
  type TurnMessage,
} from "../../libs/protocol/guest.ts";
import type { Death, GuestLink } from "./guest-link.ts";

/** A turn, as the sandbox that it runs in sees it. */
export interface Occupant {
  onMessage(message: TurnMessage): void;
  onTelemetry(request: HttpRequest): void;
  onDeath(death: Death): void;
  /** Called with each pulse of the sandbox. */
  onPulse(): void;
}

/** What one cached state is taken to cost beyond its encoded size. */
const CACHE_OVERHEAD_BYTES = 512;
/** After this many pulses with nothing to do, it gives back what a busy spell has left. */
const REST_PULSES = 20;
/** The node has every state too, and a small one is quickly sent again. */
const KEPT_AT_REST = { newest: 256, fromBytes: 64 * 1024 };
/** What makes a spell busy: either will do. */
const BUSY = { turns: 500, forgottenBytes: 4 * 1024 * 1024 };

/** A sandbox that has an agent's version loaded: its turns, and the sessions whose state it has kept. */
export class AgentSandbox {
  readonly link: GuestLink;
  readonly #blockedTimeMs: number;
  readonly #cacheBytes: number;
  readonly #turns = new BusyMap<number, Occupant>();
  #lastTurn = 0;
  /** Least recently used first. A session is not in here while its turn runs. */
  readonly #cached = new Map<Address, number>();
  #cachedBytes = 0;
  /** As of the last collection of garbage. */
  #collectedTurn = 0;
  #forgottenBytes = 0;
  #rest = { turn: 0, forgottenBytes: 0, pulses: 0 };
  readonly #sockets: Sockets;
  isDead = false;
  onRequest: (message: Extract<SideMessage, { type: "mask" | "warning" }>) => void = () => {};

  constructor(link: GuestLink, blockedTimeMs: number, cacheBytes: number, connect: EgressRules) {
    this.link = link;
    this.#blockedTimeMs = blockedTimeMs;
    this.#cacheBytes = cacheBytes;
    this.#sockets = new Sockets(connect, {
      send: (event) => link.send(event),
      isRunning: (turn) => this.#turns.has(turn),
      backlogBytes: () => link.sandbox.channel.writableLength,
    });
    link.onMessage = ([turn, message]) => {
      if (!isControlMessage(message)) this.#turns.get(turn)?.onMessage(message);
      else if (message.type === "socket") this.#sockets.handle(message);
      else if (message.type === "telemetry") this.#turns.get(message.turn)?.onTelemetry(message.request);
      else if (message.type === "mask" || message.type === "warning") this.onRequest(message);
    };
    void link.exited.then((death) => {
      this.isDead = true;
      this.#sockets.close();
      this.#cached.clear();
      const turns = [...this.#turns.values()];
      this.#turns.clear();
      for (const turn of turns) turn.onDeath(death);
    });
  }

  get isVacant(): boolean {
    return this.#cached.size === 0;
  }

  get isBusy(): boolean {
    return this.#turns.size > 0;
  }

  /** Gives the turn's number. */
  run(turn: Occupant, run: Omit<RunTurn, "type" | "turn">): number {
    const number = ++this.#lastTurn;
    this.#turns.set(number, turn);
    this.send({ type: "run", turn: number, ...run, state: this.#uncache(run.address) ? undefined : run.state });
    return number;
  }

  send(message: ToGuest): void {
    this.link.send(message);
  }

  /** The turn has ended, and the sandbox keeps its session's state for the next. */
  finish(turn: number, address: Address, stateBytes: number): void {
    if (!this.#turns.delete(turn)) return;
    this.#sockets.close(turn);
    this.#cached.set(address, stateBytes + CACHE_OVERHEAD_BYTES);
    this.#cachedBytes += stateBytes + CACHE_OVERHEAD_BYTES;
    while (this.#cachedBytes > this.#cacheBytes) this.forget(this.#cached.keys().next().value as Address);
  }

  abandon(turn: number, address: Address): void {
    if (!this.#turns.delete(turn)) return;
    this.#sockets.close(turn);
    this.send({ type: "stop", turn });
    this.send({ type: "forget", address });
  }

  forget(address: Address): void {
    this.#forgottenBytes += this.#cached.get(address) ?? 0;
    if (this.#uncache(address)) this.send({ type: "forget", address });
  }

  hasStateOf(address: Address): boolean {
    return this.#cached.has(address);
  }

  /** Forgets the least recently used share of the states, and gives their sessions. */
  forgetOldest(share: number): Address[] {
    const forgotten: Address[] = [];
    const keptBytes = this.#cachedBytes * (1 - share);
    for (const address of this.#cached.keys()) {
      if (this.#cachedBytes <= keptBytes) break;
      this.forget(address);
      forgotten.push(address);
    }
    return forgotten;
  }

  collectGarbage(): void {
    if (this.#collectedTurn === this.#lastTurn && this.#forgottenBytes === 0) return;
    this.#collectedTurn = this.#lastTurn;
    this.#forgottenBytes = 0;
    this.send({ type: "collect" });
  }

  pulse(): void {
    if (this.#turns.size === 0) {
      this.#pulseAtRest();
      return;
    }
    this.link.pulse(this.#blockedTimeMs);
    for (const turn of this.#turns.values()) turn.onPulse();
  }

  #pulseAtRest(): void {
    const [turn, forgottenBytes] = [this.#lastTurn, this.#forgottenBytes];
    if (this.#rest.turn !== turn || this.#rest.forgottenBytes !== forgottenBytes)
      this.#rest = { turn, forgottenBytes, pulses: 0 };
    const wasBusy = turn - this.#collectedTurn >= BUSY.turns || forgottenBytes >= BUSY.forgottenBytes;
    if (++this.#rest.pulses !== REST_PULSES || !wasBusy) return;
    for (const [address, bytes] of [...this.#cached].slice(0, -KEPT_AT_REST.newest))
      if (bytes < KEPT_AT_REST.fromBytes) this.forget(address);
    this.collectGarbage();
  }

  #uncache(address: Address): boolean {
    this.#cachedBytes -= this.#cached.get(address) ?? 0;
    return this.#cached.delete(address);
  }
}
