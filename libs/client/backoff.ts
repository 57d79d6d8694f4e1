import { RequestError } from "./errors.ts";

const FIRST_DELAY_MS = 100;
const LONGEST_DELAY_MS = 5000;

const isPassing = ({ code, status = 0 }: RequestError): boolean =>
  code === "unreachable" || status === 429 || status >= 500;

function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(wake, ms);
    signal?.addEventListener("abort", wake);
    function wake(): void {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    }
  });
}

/** Paces the retries of one run of failures. */
export class Backoff {
  readonly #retryForMs: number;
  readonly #signal: AbortSignal | undefined;
  #deadline: number | undefined;
  #ceilingMs = FIRST_DELAY_MS;

  constructor(retryForMs: number, signal?: AbortSignal) {
    this.#retryForMs = retryForMs;
    this.#signal = signal;
  }

  /** Resolves when it is time to try again. Throws `error` if it will not pass, or if time has run out. */
  async after(error: unknown): Promise<void> {
    this.#signal?.throwIfAborted();
    if (!(error instanceof RequestError && isPassing(error))) throw error;
    this.#deadline ??= performance.now() + this.#retryForMs;
    const leftMs = this.#deadline - performance.now();
    const askedMs = error.retryAfterMs ?? 0;
    if (askedMs >= leftMs) throw error;
    const jitteredMs = (this.#ceilingMs * (1 + Math.random())) / 2;
    this.#ceilingMs = Math.min(this.#ceilingMs * 2, LONGEST_DELAY_MS);
    await sleep(Math.min(askedMs + jitteredMs, leftMs), this.#signal);
    this.#signal?.throwIfAborted();
  }

  reset(): void {
    this.#deadline = undefined;
    this.#ceilingMs = FIRST_DELAY_MS;
  }
}
