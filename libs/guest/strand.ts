import type { Scope } from "../protocol/records.ts";
import { Dice } from "./dice.ts";
import type { Exchanges } from "./exchanges.ts";
import type { Tape } from "./tape.ts";
import type { Timeline } from "./timeline.ts";

/** A turn's own code, or the body of one step. Each has its own clock and dice, so skipping one shifts no other. */
export class Strand {
  readonly timeline: Timeline;
  readonly exchanges: Exchanges;
  readonly scope: Scope;
  readonly tape: Tape;
  #dice: Dice | undefined;

  constructor(timeline: Timeline, exchanges: Exchanges, scope: Scope) {
    this.timeline = timeline;
    this.exchanges = exchanges;
    this.scope = scope;
    this.tape = timeline.tapeFor(scope);
  }

  get inStep(): boolean {
    return this.scope !== "";
  }

  get dice(): Dice {
    this.#dice ??= new Dice(this.timeline.seed, this.scope);
    return this.#dice;
  }

  now(): number {
    return this.tape.read(this.inStep || !this.timeline.replay.nextDelivery);
  }
}
