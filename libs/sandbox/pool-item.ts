import { DormouseError } from "../protocol/errors.ts";

/** A sandbox and the node's end of its channel. */
export interface Pooled {
  /** True from the moment that it is known to be ending. */
  readonly isDead: boolean;
  readonly exited: Promise<unknown>;
  /** Resolves once the program inside answers. */
  ping(): Promise<void>;
  pause(): Promise<void>;
  resume(): Promise<void>;
  destroy(): void;
}

const ANSWER_MS = 3000;

/** Stops waiting for `work` when the signal aborts, without stopping the work. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

/** Whether it answers in time, once `ready` has resolved. */
export function isAlive(item: Pooled, ready: Promise<void> = Promise.resolve()): Promise<boolean> {
  return new Promise((resolve) => {
    const timeout = setTimeout(resolve, ANSWER_MS, false);
    ready
      .then(() => item.ping())
      .then(
        () => resolve(true),
        () => resolve(false),
      )
      .finally(() => clearTimeout(timeout));
  });
}

/** Gives up on a start that is stuck or no longer wanted, and destroys whatever it still brings. */
export async function startWithin<T extends Pooled>(
  start: (signal: AbortSignal) => Promise<T>,
  timeMs: number,
  stop: AbortController,
): Promise<T> {
  const stuck = () =>
    stop.abort(new DormouseError("unavailable", `it did not start within sandbox.startTime (${timeMs} ms)`));
  const timeout = setTimeout(stuck, timeMs);
  const starting = start(stop.signal);
  try {
    const item = await unlessAborted(starting, stop.signal);
    // Of two settled promises, the first wins a race.
    if ((await Promise.race([item.exited, item])) === item) return item;
    throw new DormouseError("unavailable", "it exited as it started");
  } catch (error) {
    starting.then((late) => late.destroy()).catch(() => {});
    throw error;
  } finally {
    clearTimeout(timeout);
  }
}
