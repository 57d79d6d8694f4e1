import type { HttpRequest } from "../protocol/guest.ts";
import type { ResponsePart } from "../protocol/records.ts";
import { listIn } from "../session/replay.ts";
import { describeRequest, type Origin, type Timeline } from "./timeline.ts";

interface Exchange {
  inStep: boolean;
  onPart: (part: ResponsePart) => void;
  /** Parts for which a live delivery is already on its way. */
  scheduled: number;
}

export interface Outgoing {
  request: HttpRequest;
  hash: string;
  /** May change something, so the turn does not end before it has been answered. */
  writes: boolean;
}

/** A turn's requests: answered from the journal where it has them, and by the node where it does not. */
export class Exchanges {
  /** Runs before each new request, and throws if the turn must not make it. */
  beforeRequest: () => void = () => {};
  readonly #timeline: Timeline;
  readonly #open = new Map<number, Exchange>();
  #writes = 0;
  #onSettled: (() => void) | undefined;

  constructor(timeline: Timeline) {
    this.#timeline = timeline;
  }

  /** Gives a function that aborts the request. */
  start(origin: Origin, { request, hash, writes }: Outgoing, onPart: (part: ResponsePart) => void): () => void {
    const timeline = this.#timeline;
    const { scope } = origin;
    timeline.countEffect();
    const recorded = timeline.replay.claimRequest(scope, hash);
    if (!recorded) this.beforeRequest();

    const effect = recorded?.effect ?? timeline.replay.nextEffect++;
    const exchange: Exchange = { inStep: scope !== "", onPart, scheduled: 0 };
    this.#open.set(effect, exchange);
    timeline.expect({ type: "seen", effect }, () => this.#deliver(effect));
    const send = (): void => {
      if (!this.#open.has(effect)) return;
      // The node ignores a request that it is already making, and repeats one that an earlier node left.
      if (!this.#parts(effect).at(-1)?.done) timeline.report({ type: "fetch", effect, scope, hash, request }, origin);
      this.#schedule(effect);
    };
    const surprise = recorded ? undefined : `asks for a different ${describeRequest(request)}`;
    if (surprise && writes && scope) timeline.whenCaughtUp(scope, send, surprise);
    else timeline.whenLive(send, surprise);
    return () => {
      if (this.#open.delete(effect)) timeline.whenLive(() => timeline.report({ type: "abort", effect }, origin));
    };
  }

  receive(effect: number, part: ResponsePart): void {
    this.#parts(effect).push(part);
    if (this.#timeline.live) this.#schedule(effect);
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
        if (!exchange.inStep) this.#timeline.record({ type: "seen", effect });
        this.#deliver(effect);
      });
    }
  }

  #deliver(effect: number): void {
    const exchange = this.#open.get(effect);
    const part = this.#parts(effect).shift();
    if (!exchange || !part) return;
    if (part.done) this.#open.delete(effect);
    exchange.onPart(part);
  }
}
