import type { Duration } from "../protocol/duration.ts";

/** All that a chat needs of its turn. It has no other source of time, chance or effects, so a replay repeats it. */
export interface ChatHost {
  fetch: typeof fetch;
  /** The model gateway's chat completions URL. */
  url: string;
  signal: AbortSignal;
  emit(type: string, data?: unknown): void;
  /** Durable; a signal sent earlier is kept. Past the time-out it rejects with an error named "TimeoutError". */
  waitFor(name: string, options?: { timeout?: Duration }): Promise<{ data: unknown; sender: string }>;
  checkpoint(label: string): void;
  /** Made by the runtime, and the same on a replay. */
  uniqueId(): string;
}
