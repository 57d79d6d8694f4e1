/** When a node's memory calls for hibernation, and for how much. */

/** Past it, nothing is waited for. */
const NEARLY_FULL = 0.9;
/** Hibernation aims this far below the threshold, so that it comes in rounds and not at each wake. */
const MARGIN = 0.05;
/** For a round's commits and a collection of garbage. */
const SETTLE_MS = 500;

export interface MemorySample {
  now: number;
  usedBytes: number;
  limitBytes: number;
  /** What the awake sessions are thought to take. Only asked for under pressure. */
  weigh(): number;
}

export interface Relief {
  bytes: number;
  reason: "sustained" | "nearly-full";
}

/**
 * A process gives memory back late or never, although it reuses it. So what sessions have given up since the first
 * round counts as free whether or not the measure shows it, except when nearly full, where only the measure counts.
 */
export class Pressure {
  readonly #threshold: number;
  readonly #timeMs: number;
  #aboveSince: number | undefined;
  #firstRound: { usedBytes: number; weight: number } | undefined;
  #lastRoundAt = Number.NEGATIVE_INFINITY;

  constructor(threshold: number, timeMs: number) {
    this.#threshold = threshold;
    this.#timeMs = timeMs;
  }

  isNearlyFull({ usedBytes, limitBytes }: Pick<MemorySample, "usedBytes" | "limitBytes">): boolean {
    return usedBytes >= limitBytes * Math.max(NEARLY_FULL, this.#threshold);
  }

  /** How much to free now, if anything. */
  sampled(sample: MemorySample): Relief | undefined {
    const { now, usedBytes, limitBytes, weigh } = sample;
    if (usedBytes < limitBytes * this.#threshold) {
      this.#aboveSince = undefined;
      this.#firstRound = undefined;
      return undefined;
    }
    this.#aboveSince ??= now;
    const isNearlyFull = this.isNearlyFull(sample);
    if (now - this.#lastRoundAt < SETTLE_MS || (!isNearlyFull && now - this.#aboveSince < this.#timeMs))
      return undefined;

    const weight = weigh();
    if (isNearlyFull || !this.#firstRound) this.#firstRound = { usedBytes, weight };
    const shown = Math.max(0, this.#firstRound.usedBytes - usedBytes);
    const liveBytes = usedBytes - Math.max(0, this.#firstRound.weight - weight - shown);
    this.#lastRoundAt = now;
    if (liveBytes < limitBytes * this.#threshold) return undefined;
    const bytes = Math.ceil(liveBytes - limitBytes * (this.#threshold - MARGIN));
    return { bytes, reason: isNearlyFull ? "nearly-full" : "sustained" };
  }
}
