import type { TaskError, TokenUsage } from "../protocol/api.ts";
import { routeOf } from "../protocol/guest.ts";
import { JOB_METHOD, startsProcess } from "../protocol/jobs.ts";
import { type Egressed, type JournalRecord, OUTCOME_UNKNOWN, type TurnRecord } from "../protocol/records.ts";
import type { TaskKey } from "../protocol/task-key.ts";
import { WaitFold } from "./wait-fold.ts";
import { weightOf } from "./weight.ts";

export interface Effect {
  route: string;
  hash: string;
  safe: boolean;
  done: boolean;
  /** The position of the first part of its response. */
  respondedAt: number | undefined;
}

type TurnFoldRecord = Exclude<
  JournalRecord,
  { type: "accepted" | "started" | "ended" | "signalled" | "rescheduled" | "restartable" | "restored" }
>;

const EFFECTS = new Set<TurnRecord["type"]>(["requested", "stepped", "asked", "scheduled", "unscheduled"]);

/** What a tunnel carries cannot be seen. */
export const mayChangeWorld = ({ method, refusal }: Egressed): boolean =>
  refusal === undefined && method !== "GET" && method !== "HEAD";

/** What the records of the turn in progress add up to. */
export class TurnFold {
  readonly key: TaskKey;
  readonly version: string;
  readonly waits = new WaitFold();
  readonly effects = new Map<number, Effect>();
  /** Routes with an unknown outcome that the code has not resolved. */
  readonly closedRoutes = new Set<string>();
  /** Requests, steps, waits, calls and schedules. */
  effectCount = 0;
  lastEffectAt = 0;
  bytes = 0;
  change: Uint8Array | undefined;
  ranMs = 0;
  paused = false;
  suspended: { until?: number } | undefined;
  interruption: TaskError | undefined;
  usage: TokenUsage | undefined;
  /** Commands that are running, and could still be run again from their start. */
  #repeatable: Set<number> | undefined;
  #history: { position: number; record: TurnRecord }[] = [];

  constructor(key: TaskKey, version: string) {
    this.key = key;
    this.version = version;
  }

  get history(): TurnRecord[] {
    return this.#history.map(({ record }) => record);
  }

  /** Its checkpoint, if that is its last record. */
  get mark(): Extract<TurnRecord, { type: "marked" }> | undefined {
    const record = this.#history.at(-1)?.record;
    return record?.type === "marked" ? record : undefined;
  }

  get hasUnknownCommand(): boolean {
    return [...this.closedRoutes].some((route) => route.startsWith(`${JOB_METHOD} `));
  }

  apply(position: number, record: TurnFoldRecord): void {
    switch (record.type) {
      case "woke":
      case "hibernated":
        // A `changed` whose `ended` was lost must not outlive the run that made it.
        this.change = undefined;
        break;
      case "changed":
        this.change = record.data;
        break;
      case "paused":
        this.paused = true;
        this.ranMs = record.ranMs;
        break;
      case "suspended":
        this.suspended = { until: record.until };
        break;
      case "resumed":
        this.paused = false;
        this.suspended = undefined;
        break;
      case "took":
        this.waits.taken.add(record.effect);
        break;
      case "interrupted":
        this.interruption = record.error;
        break;
      case "spent": {
        const { input_tokens = 0, output_tokens = 0 } = this.usage ?? {};
        this.usage = {
          input_tokens: input_tokens + record.usage.input,
          output_tokens: output_tokens + record.usage.output,
        };
        break;
      }
      case "posted":
        if (record.site) this.bytes += weightOf(record);
        break;
      case "filed":
        this.bytes += weightOf(record);
        if (record.collectedFor !== undefined) this.#forbidRepeats(record.collectedFor);
        break;
      case "egressed":
        if (mayChangeWorld(record)) this.#forbidRepeats(0);
        break;
      case "restarted":
        this.#restart(record.effect, record.from);
        break;
      default:
        this.#addToHistory(position, record);
    }
  }

  #addToHistory(position: number, record: TurnRecord): void {
    this.bytes += weightOf(record);
    // A replay matches requests by hash and has no use for their bodies.
    this.#history.push({ position, record: record.type === "requested" ? { ...record, data: undefined } : record });

    if (EFFECTS.has(record.type)) {
      this.effectCount++;
      this.lastEffectAt = position;
    }
    if (record.type === "requested") {
      const { method, url, hash, safe } = record;
      this.effects.set(record.effect, { route: routeOf(method, url), hash, safe, done: false, respondedAt: undefined });
      if (startsProcess(url)) this.#repeatable = (this.#repeatable ?? new Set<number>()).add(record.effect);
    } else if (record.type === "asked") {
      this.waits.add(record.effect, record.ask);
    } else if (record.type === "responded" && this.waits.has(record.effect)) {
      this.waits.answer(record.effect, record.offer);
    } else if (record.type === "responded") {
      const effect = this.effects.get(record.effect) as Effect;
      effect.respondedAt ??= position;
      effect.done = record.done === true;
      if (effect.done) this.#repeatable?.delete(record.effect);
    }
    this.#trackRoutes(record);
  }

  /** Nobody can tell which of the running commands a connection or a stored change came from. */
  #forbidRepeats(except: number): void {
    for (const number of this.#repeatable ?? [])
      if (number !== except) (this.effects.get(number) as Effect).safe = false;
  }

  #trackRoutes(record: TurnRecord): void {
    if (record.type === "resolved") this.closedRoutes.delete(record.route);
    else if (record.type === "responded" && record.error?.code === OUTCOME_UNKNOWN) {
      const effect = this.effects.get(record.effect);
      if (effect) this.closedRoutes.add(effect.route);
    }
  }

  /** Other effects' responses stay: the code merely has not seen them yet. */
  #restart(effect: number, from: number): void {
    (this.effects.get(effect) as Effect).respondedAt = undefined;
    this.#history = this.#history.filter(
      ({ position, record }) =>
        position < from || record.type === "seeded" || (record.type === "responded" && record.effect !== effect),
    );
    // A resolution may be among what is void.
    for (const { record } of this.#history) this.#trackRoutes(record);
  }
}
