import type { HttpRequest } from "../protocol/guest.ts";
import type { Ask, ResponsePart } from "../protocol/records.ts";
import { listIn } from "../session/replay.ts";
import { describeEffect, type Origin, type Timeline } from "./timeline.ts";

type OnPart = (part: ResponsePart, effect: number) => void;

interface Exchange {
  outgoing: Outgoing;
  inStep: boolean;
  /** `listening`: a read whose response has begun, and may go on for as long as the turn does. */
  phase: "waiting" | "reading" | "listening" | "writing";
  onPart: OnPart;
  /** Parts for which a live delivery is already on its way. */
  scheduled: number;
}

export type Outgoing =
  /** `writes`: it may change something. */
  { hash: string; request: HttpRequest; writes: boolean } | { hash: string; ask: Ask; data?: Uint8Array };

const INTERRUPTED: ResponsePart = { done: true, error: { code: "ABORT_ERR", message: "the turn was interrupted" } };

/** A turn's requests and waits: answered from the journal where it has them, and by the node where it does not. */
export class Exchanges {
  /** Runs before each new request, and throws if the turn must not make it. */
  beforeRequest: () => void = () => {};
  readonly #timeline: Timeline;
  readonly #open = new Map<number, Exchange>();
  #writes = 0;
  #partsReceived = 0;
  #onSettled: (() => void) | undefined;

  constructor(timeline: Timeline) {
    this.#timeline = timeline;
  }

  /** Gives a function that aborts the request. */
  start(origin: Origin, outgoing: Outgoing, onPart: OnPart): () => void {
    const timeline = this.#timeline;
    const { scope } = origin;
    const { hash } = outgoing;
    const phase = "ask" in outgoing ? "waiting" : outgoing.writes ? "writing" : "reading";
    timeline.countEffect();
    const recorded = timeline.replay.claimRequest(scope, hash);
    if (!recorded) this.beforeRequest();

    const effect = recorded?.effect ?? timeline.replay.nextEffect++;
    this.#open.set(effect, { outgoing, inStep: scope !== "", phase, onPart, scheduled: 0 });
    const surprise = recorded
      ? undefined
      : `asks for a different ${describeEffect("ask" in outgoing ? outgoing : outgoing.request)}`;
    return this.#arrange(origin, effect, phase, surprise);
  }

  receive(effect: number, part: ResponsePart): void {
    this.#partsReceived++;
    this.#parts(effect).push(part);
    if (this.#timeline.live) this.#schedule(effect);
    this.#timeline.listenForQuiet();
  }

  /** Breaks off every request and wait, so that the code's `catch` and `finally` blocks run. */
  breakOff(): void {
    const open = [...this.#open];
    this.#open.clear();
    for (const [effect, { onPart }] of open) onPart(INTERRUPTED, effect);
  }

  /** Keeps the turn from ending until `work` is over. */
  async protect<Result>(work: Promise<Result>): Promise<Result> {
    this.#writes++;
    try {
      return await work;
    } finally {
      // A task later, so that a request which follows from this one's answer is protected too.
      this.#timeline.later(() => {
        if (--this.#writes === 0) this.#onSettled?.();
      });
    }
  }

  whenSettled(then: () => void): void {
    if (this.#writes === 0) then();
    else this.#onSettled = then;
  }

  /** Its closures last as long as the replay, so they must not see the request: a long turn's bodies would fill the memory. */
  #arrange(origin: Origin, effect: number, phase: Exchange["phase"], surprise: string | undefined): () => void {
    const timeline = this.#timeline;
    const send = (): void => this.#send(origin, effect);
    if (phase === "waiting") timeline.onQuiet ??= () => this.#reportWaiting();
    timeline.expect({ type: "seen", effect }, () => this.#deliver(effect));
    if (surprise && phase === "writing" && origin.scope) timeline.whenCaughtUp(origin.scope, send, surprise);
    else timeline.whenLive(send, surprise, timeline.replay.finishOrder.get(effect));
    return () => {
      if (this.#open.delete(effect)) timeline.whenLive(() => timeline.report({ type: "abort", effect }, origin));
    };
  }

  #send(origin: Origin, effect: number): void {
    const outgoing = this.#open.get(effect)?.outgoing;
    if (!outgoing) return;
    // The node ignores a request that it is already making, and repeats one that an earlier node left.
    if (!this.#parts(effect).at(-1)?.done) {
      const names = { effect, scope: origin.scope, hash: outgoing.hash };
      this.#timeline.report(
        "ask" in outgoing
          ? { type: "ask", ...names, ask: outgoing.ask, data: outgoing.data }
          : { type: "fetch", ...names, request: outgoing.request },
        origin,
      );
    }
    this.#schedule(effect);
    this.#timeline.listenForQuiet();
  }

  #reportWaiting(): void {
    const phases = new Set<Exchange["phase"]>();
    for (const { phase } of this.#open.values()) phases.add(phase);
    if (!phases.has("waiting")) this.#timeline.onQuiet = undefined;
    if (!phases.has("waiting") || phases.has("reading") || phases.has("writing") || this.#writes > 0) return;
    let until: number | undefined;
    for (const due of this.#timeline.timers.values()) until = Math.min(until ?? due, due);
    this.#timeline.report({
      type: "waiting",
      parts: this.#partsReceived,
      until,
      pinned: phases.has("listening") || undefined,
    });
  }

  #parts(effect: number): ResponsePart[] {
    return listIn(this.#timeline.replay.responses, effect);
  }

  #schedule(effect: number): void {
    const exchange = this.#open.get(effect);
    if (!exchange) return;
    for (const { length } = this.#parts(effect); exchange.scheduled < length; exchange.scheduled++) {
      this.#timeline.later(() => {
        exchange.scheduled--;
        if (!this.#open.has(effect)) return;
        // A signal counts as used once it is seen, so the node must hear of that even if the turn then ends.
        if (!exchange.inStep) this.#timeline.record({ type: "seen", effect }, exchange.phase === "waiting");
        this.#deliver(effect);
      });
    }
  }

  #deliver(effect: number): void {
    const exchange = this.#open.get(effect);
    const part = this.#parts(effect).shift();
    if (!exchange || !part) return;
    if (part.done) this.#open.delete(effect);
    else if (exchange.phase === "reading") exchange.phase = "listening";
    exchange.onPart(part, effect);
  }
}
