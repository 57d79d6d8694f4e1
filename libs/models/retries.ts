import type { ModelSettings } from "../platform/config-models.ts";
import { type Failure, headerOf } from "./failures.ts";
import type { Key, Provider } from "./provider.ts";

const REFUSED_KEY_REST_MS = 60_000;
const LONGEST_REST_MS = 3_600_000;

/** The request itself is wrong, so no other key or model would do better. */
export const blamesRequest = ({ head }: Failure): boolean => [400, 413, 422].includes(head.status);

function retryAfterMs({ head: { headers } }: Failure): number | undefined {
  const after = headerOf(headers, "retry-after") ?? "";
  const readings = [
    Number.parseFloat(headerOf(headers, "retry-after-ms") ?? ""),
    after ? Number(after) * 1000 : Number.NaN,
    Date.parse(after) - Date.now(),
  ];
  return readings.find((ms) => ms >= 0);
}

/** Which key one call tries next at one provider, and when. A round tries each key that is due; a retry is a round. */
export class Retries {
  readonly #settings: ModelSettings;
  /** When this call may use each key again, in the order to try them. */
  readonly #due: Map<Key, number>;
  #round = 0;
  #untried: Key[];

  constructor(provider: Provider, settings: ModelSettings) {
    this.#settings = settings;
    this.#untried = provider.keysInTurn();
    this.#due = new Map(this.#untried.map((key) => [key, 0]));
  }

  /** Nothing once it is time to give up. */
  next(): { key: Key; waitMs: number } | undefined {
    const now = performance.now();
    if (this.#untried.length === 0) {
      const start = Math.max(now, Math.min(...this.#due.values()));
      if (++this.#round > this.#settings.retries || start - now > this.#settings.maxWaitMs) return undefined;
      this.#untried = [...this.#due].filter(([, due]) => due <= start).map(([key]) => key);
    }
    const key = this.#untried.shift() as Key;
    return { key, waitMs: Math.max((this.#due.get(key) ?? 0) - now, 0) };
  }

  failed(key: Key, failure: Failure): void {
    const { status, headers } = failure.head;
    const now = performance.now();
    const final = headerOf(headers, "x-should-retry") === "false";
    const waitMs = retryAfterMs(failure) ?? this.#backoffMs();
    // OpenAI answers 429 for an account with no credit too, which waiting does not mend.
    if (status === 401 || status === 403 || (status === 429 && failure.data.includes("insufficient_quota"))) {
      key.restsUntil = now + REFUSED_KEY_REST_MS;
      this.#due.set(key, Infinity);
    } else if (status === 429) {
      key.restsUntil = now + Math.min(waitMs, LONGEST_REST_MS);
      this.#due.set(key, final ? Infinity : now + waitMs);
    } else {
      const passing = !final && (status === 408 || status === 409 || status >= 500);
      for (const [other, due] of this.#due) this.#due.set(other, passing ? Math.max(due, now + waitMs) : Infinity);
      this.#untried = [];
    }
  }

  /** Jittered, so that calls which failed together do not return together. */
  #backoffMs(): number {
    const { backoffMs, maxWaitMs } = this.#settings;
    return Math.floor(Math.min(backoffMs * 2 ** this.#round, maxWaitMs) * (1 - Math.random() / 4));
  }
}
