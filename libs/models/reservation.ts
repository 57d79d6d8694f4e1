import type { Logger } from "pino";
import type { ProviderSettings } from "../platform/config-models.ts";
import { messageOf } from "../protocol/errors.ts";

/**
 * Reserves `cost` in a fleet-wide bucket. Gives the milliseconds to wait before using it, or null, having reserved
 * nothing, if that would be over `maxWaitMs`. A negative cost refunds.
 */
export type Admit = (request: {
  bucket: string;
  perMinute: number;
  cost: number;
  maxWaitMs: number;
}) => Promise<number | null>;

export type Log = Pick<Logger, "warn">;

/** Tokens that are already spent must be charged however long the queue is. */
const ANY_WAIT_MS = 2 ** 31 - 1;

/** One attempt's share of its provider's rate limits. */
export class Reservation {
  readonly #provider: ProviderSettings;
  readonly #admit: Admit;
  readonly #log: Log;
  readonly #held = { requests: 0, tokens: 0 };

  constructor(provider: ProviderSettings, admit: Admit, log: Log) {
    this.#provider = provider;
    this.#admit = admit;
    this.#log = log;
  }

  /** Gives how long to wait, or null if that is too long. */
  async take(tokens: number, maxWaitMs: number): Promise<number | null> {
    const [first, second] = await Promise.all([
      this.#hold("requests", 1, maxWaitMs),
      this.#hold("tokens", tokens, maxWaitMs),
    ]);
    return first === null || second === null ? null : Math.max(first, second);
  }

  /** Corrects what `take` reserved to what was used. */
  settle(requests: number, tokens: number): void {
    void this.#hold("requests", requests, ANY_WAIT_MS);
    void this.#hold("tokens", tokens, ANY_WAIT_MS);
  }

  async #hold(unit: "requests" | "tokens", amount: number, maxWaitMs: number): Promise<number | null> {
    const perMinute = this.#provider[`${unit}PerMinute`];
    const cost = amount - this.#held[unit];
    if (!perMinute || cost === 0) return 0;
    const bucket = `${this.#provider.name}:${unit}`;
    try {
      const waitMs = await this.#admit({ bucket, perMinute, cost, maxWaitMs });
      if (waitMs !== null) this.#held[unit] = amount;
      return waitMs;
    } catch (error) {
      // The provider still enforces its own limit, which is better than failing the call.
      this.#log.warn({ bucket, reason: messageOf(error) }, "a model's rate limit could not be checked");
      return 0;
    }
  }
}
