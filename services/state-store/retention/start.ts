import { setTimeout as sleep } from "node:timers/promises";
import { isUnavailable } from "../../../libs/bus/retry.ts";
import type { Feature, Parts } from "../parts.ts";
import { claimReview, finishReview, type Kind, queueReview, type Review, type Reviewing } from "./reviews.ts";
import { reviewAgents, reviewSessions, SESSION_REVIEWS } from "./walk.ts";

const REVIEWS: Record<Kind, Reviewing> = { agents: reviewAgents, sessions: reviewSessions, ...SESSION_REVIEWS };

const LONGEST_POLL_MS = 10_000;
/** A review that has failed, or whose state-store has died, is claimed again after this many polls. */
const POLLS_PER_CLAIM = 30;
const STRETCH_MS = 10;
/** So it works for a quarter of the time at most. */
const REST_PER_WORK = 3;
const LONGEST_REST_MS = 1000;

/** Does the reviews that are due, one at a time. Every state-store takes from the same queues. */
export function startRetention(parts: Parts): Feature {
  const { scripts, config, log } = parts;
  const pollMs = Math.min(config.collection.everyMs, LONGEST_POLL_MS);
  const stopping = new AbortController();
  const { signal } = stopping;
  let workingSince = performance.now();

  async function rest(milliseconds: number): Promise<void> {
    await sleep(milliseconds, undefined, { signal });
    workingSince = performance.now();
  }

  async function pace(): Promise<void> {
    const worked = performance.now() - workingSince;
    if (worked >= STRETCH_MS) await rest(Math.min(worked * REST_PER_WORK, LONGEST_REST_MS));
  }

  function complain(err: unknown, review?: Review): void {
    if (!signal.aborted)
      log[isUnavailable(err) ? "debug" : "error"]({ err, ...review }, "could not apply retention yet");
  }

  async function carryOut(review: Review): Promise<void> {
    const timing = { ...config.collection, now: review.now };
    await finishReview(scripts, review, await REVIEWS[review.kind]({ ...parts, timing, pace }, review.subject));
  }

  /** Takes one review from each partition until none has any. */
  async function drain(): Promise<void> {
    await queueReview(scripts, "fleet", "agents", 0, "NX");
    for (let more = true; more; ) {
      more = false;
      for (let partition = 0; partition < scripts.partitions; partition++) {
        const review = await claimReview(scripts, partition, pollMs * POLLS_PER_CLAIM);
        if (review) await carryOut(review).catch((error) => complain(error, review));
        more ||= !!review;
        await pace();
      }
    }
  }

  void (async () => {
    while (!signal.aborted) await rest(pollMs).then(drain).catch(complain);
  })();

  // What is under way is left to whoever claims it next.
  return { stop: () => stopping.abort() };
}
