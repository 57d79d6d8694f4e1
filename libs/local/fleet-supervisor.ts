import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import { DormouseError, messageOf } from "../protocol/errors.ts";
import type { Launched } from "./servers-launch.ts";

const FIRST_DELAY_MS = 100;
const LONGEST_DELAY_MS = 10_000;

/** Keeps one process running, and lets only one start of it happen at a time. */
export class Supervisor {
  readonly #member: Launched;
  readonly #start: () => Promise<void>;
  readonly #revives: boolean;
  readonly #onProblem: (message: string) => void;
  #starting: Promise<void> | undefined;
  #starts = 0;
  #delayMs = FIRST_DELAY_MS;
  readonly #stopping = new AbortController();

  /** Takes over `member.restart`, so that a restart on request is not taken for a death. */
  constructor(member: Launched, revives: boolean, onProblem: (message: string) => void) {
    this.#member = member;
    this.#start = member.restart.bind(member);
    this.#revives = revives;
    this.#onProblem = onProblem;
    member.restart = () => this.#restart();
    if (member.child.pid !== undefined) void this.#reviveAfterExit();
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    do {
      await this.#member.child.stop();
      // A start that is under way may launch one more process.
      await setImmediate();
    } while (this.#starting || this.#member.child.pid !== undefined);
  }

  async #restart(): Promise<void> {
    if (this.#stopping.signal.aborted)
      throw new DormouseError("unavailable", `${this.#member.child.name} has been stopped for good`);
    this.#starting ??= this.#startOnce();
    return this.#starting;
  }

  async #startOnce(): Promise<void> {
    this.#starts++;
    try {
      await this.#start();
    } finally {
      this.#starting = undefined;
    }
    void this.#reviveAfterExit();
  }

  async #reviveAfterExit(): Promise<void> {
    if (!this.#revives) return;
    const starts = this.#starts;
    const startedAt = performance.now();
    const wanted = () => !this.#stopping.signal.aborted && this.#starts === starts;
    const { code, signal } = await this.#member.child.exited;
    if (!wanted()) return;
    this.#onProblem(`ended with ${signal ?? `code ${code}`}; starting it again`);
    if (performance.now() - startedAt > LONGEST_DELAY_MS) this.#delayMs = FIRST_DELAY_MS;
    await sleep(this.#delayMs, undefined, { signal: this.#stopping.signal }).catch(() => {});
    this.#delayMs = Math.min(this.#delayMs * 2, LONGEST_DELAY_MS);
    if (!wanted()) return;
    await this.#restart().catch((error) => {
      if (this.#stopping.signal.aborted) return;
      this.#onProblem(messageOf(error));
      void this.#reviveAfterExit();
    });
  }
}
