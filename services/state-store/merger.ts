import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { isUnavailable } from "../../libs/bus/retry.ts";
import { DormouseError } from "../../libs/protocol/errors.ts";
import { claimMerge, merge } from "./merge.ts";
import { restWhileBusy } from "./rest.ts";
import type { Scripts } from "./scripts.ts";

const POLL_MS = 1000;
const MERGES_PER_VISIT = 32;
/** A busy state-store still merges for about one part in this many of the time, so that Redis does not fill up. */
const MOST_RESTS = 50;

/** Merges sessions' loose entries into segments, one at a time, giving way to other work. */
export class Merger {
  readonly #scripts: Scripts;
  readonly #log: Logger;
  readonly #stopping = new AbortController();
  readonly #running: Promise<void>;

  constructor(scripts: Scripts, log: Logger) {
    this.#scripts = scripts;
    this.#log = log;
    this.#running = this.#run();
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#running;
  }

  async #run(): Promise<void> {
    const { signal } = this.#stopping;
    while (!signal.aborted) {
      let more = false;
      try {
        for (let partition = 0; partition < this.#scripts.partitions; partition++) {
          if (await this.#visit(partition, signal)) more = true;
        }
        if (!more) await sleep(POLL_MS, undefined, { signal });
      } catch (err) {
        // `not_found`: the session was erased while its snapshot was being read.
        const expected =
          signal.aborted || isUnavailable(err) || (err instanceof DormouseError && err.code === "not_found");
        if (!expected) this.#log.error({ err }, "could not merge a journal's entries");
        await sleep(POLL_MS, undefined, { signal }).catch(() => {});
      }
    }
  }

  /** Whether the partition may have more to merge. */
  async #visit(partition: number, signal: AbortSignal): Promise<boolean> {
    for (let merges = 0; merges < MERGES_PER_VISIT; merges++) {
      const startedAt = performance.now();
      const claim = await claimMerge(this.#scripts, partition);
      if (!claim) return false;
      await merge(this.#scripts, claim);
      await restWhileBusy(performance.now() - startedAt, MOST_RESTS, signal);
    }
    return true;
  }
}
