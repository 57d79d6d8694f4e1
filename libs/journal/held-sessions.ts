import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { isUnavailable, retrying, within } from "../bus/retry.ts";
import type { Address } from "../protocol/address.ts";
import { messageOf, type Refusal } from "../protocol/errors.ts";
import { type Dispatch, type DispatchAnswer, wakeReasonOf } from "../protocol/fleet.ts";
import type { Limits } from "../protocol/limits.ts";
import { makesSession, STORE_FULL } from "../session/inbox.ts";
import { Session } from "../session/session.ts";
import { CommitClock } from "./commit-clock.ts";
import { HeldSession, type TurnHost } from "./held-session.ts";
import { loadFold, type SessionStore } from "./load.ts";

/** How long a dispatch waits for its session to finish opening or closing before its scheduler is told to ask again. */
const SETTLE_MS = 1000;
const LOAD_PATIENCE_MS = 10_000;
const REOPEN_MS = 1000;
const WAKE_RETRIES_MS = [50, 200, 800];
const MAX_FAULT_LENGTH = 500;
const NO_SESSION: Refusal = { code: "not_found", message: "the session does not exist" };
const ARCHIVE_AWAY: Refusal = {
  code: "unavailable",
  message: "the session is archived, and object storage cannot be reached: send it again later",
};
const RETRY: DispatchAnswer = { retry: true };

export interface HeldSessionsOptions {
  /** The name that locks are taken under. */
  holder: string;
  store: SessionStore;
  limits: Limits;
  log: Logger;
  /** Without it no turn runs: each dispatch is journaled and the lock given up again. */
  hostFor?: (session: HeldSession) => TurnHost;
}

const faultRefusal = (reason: string): Refusal => ({
  code: "session_faulty",
  message: `the session cannot be woken (${reason}). Its data is kept: mend the cause, then run \`dormouse retry\``,
});

const refuseAll = ({ tasks }: Dispatch, refusal: Refusal): DispatchAnswer => ({ verdicts: tasks.map(() => refusal) });

/** The sessions that this process holds, each woken by the first dispatch for it. */
export class HeldSessions {
  readonly #options: HeldSessionsOptions;
  readonly #clock = new CommitClock();
  readonly #held = new Map<Address, HeldSession>();
  readonly #opening = new Map<Address, Promise<unknown>>();
  readonly #toReopen = new Set<Address>();
  #attempts = 0;
  #draining = false;

  constructor(options: HeldSessionsOptions) {
    this.#options = options;
  }

  get size(): number {
    return this.#held.size;
  }

  get(address: Address): HeldSession | undefined {
    return this.#held.get(address);
  }

  dispatch(dispatch: Dispatch): Promise<DispatchAnswer> {
    const session = this.#held.get(dispatch.address);
    return session && !session.core.closing ? session.dispatch(dispatch) : this.#wake(dispatch);
  }

  async #wake(dispatch: Dispatch): Promise<DispatchAnswer> {
    const { address } = dispatch;
    const unsettled = this.#unsettled(address);
    if (unsettled) {
      await Promise.race([unsettled, sleep(SETTLE_MS)]);
      if (this.#unsettled(address)) return RETRY;
    }
    const session = this.#held.get(address);
    if (session) return session.dispatch(dispatch);

    const opening = this.#open(dispatch).finally(() => this.#opening.delete(address));
    this.#opening.set(address, opening);
    return (await opening).answer;
  }

  /** Lets every session go: after its turn, or, with `now`, in the middle of it. */
  async drain(now = false): Promise<void> {
    this.#draining = true;
    while (this.#held.size + this.#opening.size > 0) {
      const sessions = [...this.#held.values()];
      for (const session of sessions) session.handle({ type: "drain", now });
      await Promise.all([...sessions.map(({ closed }) => closed), ...this.#opening.values()]);
    }
  }

  #unsettled(address: Address): Promise<unknown> | undefined {
    const session = this.#held.get(address);
    return session ? (session.core.closing ? session.closed : undefined) : this.#opening.get(address);
  }

  /** While a live node has a session's lock no scheduler wakes it, so its unfinished tasks would wait for good. */
  async #reopen(address: Address): Promise<void> {
    if (this.#toReopen.has(address)) return;
    this.#toReopen.add(address);
    await sleep(REOPEN_MS);
    this.#toReopen.delete(address);
    if (this.#draining || this.#held.has(address)) return;
    if ("retry" in (await this.dispatch({ address, lease: 0, id: 0, tasks: [] }))) void this.#reopen(address);
  }

  /** Apart from `#open`, whose scope would keep the first dispatch in memory until the session sleeps. */
  #hold(session: HeldSession): void {
    const { address } = session;
    this.#held.set(address, session);
    void session.closed.then(() => {
      this.#held.delete(address);
      if (session.failed && this.#options.hostFor) void this.#reopen(address);
    });
  }

  /**
   * A failure may leave the lock taken with no session in memory. That is harmless: the scheduler is sent here
   * again, and a session with unfinished tasks counts as unplaced until somebody commits to it.
   */
  async #open(dispatch: Dispatch, failures = 0): Promise<{ answer: DispatchAnswer | Promise<DispatchAnswer> }> {
    const { holder: node, store, limits, log, hostFor } = this.#options;
    const { address, tasks, full } = dispatch;
    const attempt = ++this.#attempts;
    try {
      const create = tasks.some(makesSession) && !full;
      const lock = await store.lock({ address, node, attempt, create, keys: tasks.map(({ key }) => key) });
      if ("heldBy" in lock) return { answer: lock };
      if ("fault" in lock) return { answer: refuseAll(dispatch, faultRefusal(lock.fault)) };
      if ("refused" in lock) {
        if (lock.refused === "unreachable") return { answer: refuseAll(dispatch, ARCHIVE_AWAY) };
        return { answer: lock.refused === "absent" ? refuseAll(dispatch, full ? STORE_FULL : NO_SESSION) : RETRY };
      }

      const patient = retrying(store, () => within(LOAD_PATIENCE_MS));
      const fold = await loadFold(patient, address, lock);
      const core = new Session({
        address,
        fold,
        newestStamp: lock.newestStamp,
        origin: lock.origin,
        wokenFor: wakeReasonOf(dispatch),
        limits,
        node: hostFor && node,
      });
      const fence = { epoch: lock.epoch, node, attempt };
      const session = new HeldSession({ address, origin: lock.origin, fence, core, store, clock: this.#clock, log });
      session.host = hostFor?.(session);
      this.#hold(session);
      const answer = session.dispatch(dispatch, lock.allNew);
      if (this.#draining) session.handle({ type: "drain" });
      return { answer };
    } catch (err) {
      if (isUnavailable(err)) return { answer: RETRY };
      log.error({ err, address, failures }, "could not wake a session");
      const delay = WAKE_RETRIES_MS[failures];
      if (delay !== undefined) return sleep(delay).then(() => this.#open(dispatch, failures + 1));
      const reason = messageOf(err).slice(0, MAX_FAULT_LENGTH) || "an unknown error";
      const marked = store.markFaulty({ address, node, reason });
      return {
        answer: await marked.then(
          () => refuseAll(dispatch, faultRefusal(reason)),
          () => RETRY,
        ),
      };
    }
  }
}
