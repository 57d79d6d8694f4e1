import { setTimeout as sleep } from "node:timers/promises";
import { DormouseError } from "../protocol/errors.ts";

const FIRST_DELAY_MS = 10;
const MAX_DELAY_MS = 200;

export const isUnavailable = (error: unknown): boolean =>
  error instanceof DormouseError && error.code === "unavailable";

/** Tries again for as long as the other side is unavailable and the result is `wanted`. */
export async function retry<Result>(attempt: () => Promise<Result>, wanted: () => boolean): Promise<Result> {
  for (let delay = FIRST_DELAY_MS; ; delay = Math.min(MAX_DELAY_MS, delay * 2)) {
    try {
      return await attempt();
    } catch (error) {
      if (!isUnavailable(error) || !wanted()) throw error;
      await sleep(delay);
      if (!wanted()) throw error;
    }
  }
}

export function within(milliseconds: number): () => boolean {
  const deadline = performance.now() + milliseconds;
  return () => performance.now() < deadline;
}

/** The same calls, each retried under a condition made when it starts. */
export function retrying<Api extends object>(api: Api, condition: () => () => boolean): Api {
  return new Proxy(api, {
    get(target, name) {
      const method = target[name as keyof Api] as ((argument: unknown) => Promise<unknown>) | undefined;
      return method && ((argument: unknown) => retry(() => method.call(target, argument), condition()));
    },
  });
}
