import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import type { Logger } from "pino";
import { isUnavailable } from "../../../libs/bus/retry.ts";
import type { Address } from "../../../libs/protocol/address.ts";
import { restWhileBusy } from "../rest.ts";
import type { Scripts } from "../scripts.ts";
import { adoptAll } from "./adopt.ts";
import type { OnMoved } from "./archives.ts";
import { claimMove } from "./claim.ts";
import { move } from "./move.ts";
import type { Objects } from "./objects.ts";
import { type IdleQueue, picksOf } from "./picks.ts";
import { tidy } from "./tidy.ts";

const POLL_MS = 500;
const ADOPT_EVERY_MS = 6 * 3600 * 1000;
const JOBS_AT_ONCE = 8;
/** For each partition or queue, in one round. Fewer under pressure, which is measured anew between rounds. */
const JOBS_PER_ROUND = { usual: 8, underPressure: 2 };
/** A round waits this long for its jobs, so that one large session does not hold up the rest. */
const ROUND_MS = 1000;
const MOST_RESTS = 10;

type Survey = [now: number, moves: Buffer[], tidyings: Buffer[], idlers: Buffer[]];

interface ArchiverOptions {
  scripts: Scripts;
  objects: Objects;
  log: Logger;
  graceMs: number;
  archiveAfterMs(agentPath: string): Promise<number>;
  underPressure(): boolean;
  onMoved: OnMoved;
}

/** Moves sessions and their older parts to object storage. All its work is queued in Redis, for any state-store. */
export class Archiver {
  readonly #options: ArchiverOptions;
  readonly #stopping = new AbortController();
  readonly #limit = pLimit(JOBS_AT_ONCE);
  #failures = 0;

  constructor(options: ArchiverOptions) {
    this.#options = options;
    const { signal } = this.#stopping;
    void this.#repeat(() => this.#round());
    void this.#repeat(async () => {
      await adoptAll(options.scripts, signal);
      await sleep(ADOPT_EVERY_MS, undefined, { signal });
      return true;
    });
  }

  /** What is under way is left to whoever claims it next. */
  stop(): void {
    this.#stopping.abort();
    this.#limit.clearQueue();
  }

  /** `step` gives whether to go on at once. */
  async #repeat(step: () => Promise<boolean>): Promise<void> {
    while (!this.#stopping.signal.aborted) if (!(await step().catch(this.#complain))) await sleep(POLL_MS);
  }

  async #round(): Promise<boolean> {
    const { scripts, objects, graceMs, underPressure } = this.#options;
    if (this.#limit.pendingCount > 0) return sleep(POLL_MS / 10, true);
    const [startedAt, failures, pressed] = [performance.now(), this.#failures, underPressure()];
    const surveys = await Promise.all(
      Array.from({ length: scripts.partitions }, (_, partition) =>
        scripts.onPartition<Survey>("survey-moves", partition, JOBS_PER_ROUND.usual, graceMs),
      ),
    );
    const moves = surveys.flatMap(([, due]) => due.map(String));
    const jobs = moves.map((address) => () => this.#move(address));
    for (const item of surveys.flatMap(([, , due]) => due.map(String))) {
      const [address, origin] = item.split(" ") as [Address, string];
      jobs.push(() => tidy(scripts, objects, { address, origin: Number(origin) }, graceMs));
    }
    // More are picked only as fast as they are moved, so that an outage does not queue them all.
    const picked = moves.length < JOBS_AT_ONCE && (await this.#pick(surveys, pressed));
    if (jobs.length === 0) return picked;

    const finished = Promise.all(jobs.map((job) => this.#limit(job).catch(this.#complain)));
    await Promise.race([finished, sleep(ROUND_MS)]);
    if (!pressed) await restWhileBusy(performance.now() - startedAt, MOST_RESTS, this.#stopping.signal);
    return this.#failures === failures;
  }

  async #pick(surveys: Survey[], pressed: boolean): Promise<boolean> {
    const { scripts, archiveAfterMs } = this.#options;
    const queues: IdleQueue[] = [];
    for (const [partition, [, , , idlers]] of surveys.entries()) {
      for (let index = 0; index < idlers.length; index += 2) {
        const [agentPath, since] = [String(idlers[index]), Number(idlers[index + 1])];
        queues.push({ partition, agentPath, since, archiveAfterMs: await archiveAfterMs(agentPath) });
      }
    }
    const picks = picksOf(queues, (surveys[0] as Survey)[0], pressed);
    await Promise.all(
      picks.map(({ partition, agentPath, before, reason }) => {
        const most = reason === "idle" ? JOBS_PER_ROUND.usual : JOBS_PER_ROUND.underPressure;
        return scripts.onPartition("pick-idle", partition, agentPath, before, most, reason);
      }),
    );
    return picks.length > 0;
  }

  async #move(address: Address): Promise<void> {
    const { scripts, objects, onMoved } = this.#options;
    const claim = await claimMove(scripts, address);
    if (!claim) return;
    await move(scripts, objects, claim);
    if (claim.meta.leaving) onMoved("session.archived", address, claim.meta.leaving);
  }

  readonly #complain = (err: unknown): false => {
    this.#failures++;
    const level = this.#stopping.signal.aborted || isUnavailable(err) ? "debug" : "error";
    this.#options.log[level]({ err }, "could not move a session to its archive yet");
    return false;
  };
}
