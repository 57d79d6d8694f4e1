import { messageOf } from "../protocol/errors.ts";
import { RequestError } from "./errors.ts";

/** Past this, `setTimeout` fires at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** One use of the network, which ends when the caller aborts or the server keeps us waiting. */
export class Attempt {
  readonly #controller = new AbortController();
  readonly #origin: string;
  readonly #patienceMs: number;
  readonly #callerSignal: AbortSignal | undefined;

  constructor(origin: string, patienceMs: number, callerSignal?: AbortSignal) {
    callerSignal?.throwIfAborted();
    callerSignal?.addEventListener("abort", this.close);
    this.#origin = origin;
    this.#patienceMs = Math.min(patienceMs, LONGEST_TIMER_MS);
    this.#callerSignal = callerSignal;
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  /** Awaits one step that obeys `signal`. However that fails, the error is `unreachable`. */
  async wait<Result>(step: Promise<Result>): Promise<Result> {
    const giveUp = () => this.#controller.abort(new Error(`no answer for ${this.#patienceMs / 1000}s`));
    const timer = setTimeout(giveUp, this.#patienceMs);
    try {
      return await step;
    } catch (cause) {
      // Node's own message is "fetch failed"; the reason lies beneath.
      const beneath = (cause as { cause?: { message?: string; code?: string } } | undefined)?.cause;
      const reason = beneath?.message || beneath?.code || messageOf(cause);
      throw new RequestError("unreachable", `cannot reach ${this.#origin}: ${reason}`, { cause });
    } finally {
      clearTimeout(timer);
    }
  }

  /** Drops the connection if it is still in use. */
  readonly close = (): void => {
    this.release();
    this.#controller.abort();
  };

  /** Enough once the response has been read to its end, and much cheaper than an abort. */
  release(): void {
    this.#callerSignal?.removeEventListener("abort", this.close);
  }
}
