import { routeOf } from "../protocol/guest.ts";
import { type JournalRecord, OUTCOME_UNKNOWN, type TurnRecord } from "../protocol/records.ts";
import { weightOf } from "./weight.ts";

export interface Effect {
  route: string;
  hash: string;
  safe: boolean;
  done: boolean;
  /** The position of the first part of its response. */
  respondedAt: number | undefined;
}

/** What the records of the turn in progress add up to. */
export class TurnFold {
  readonly version: string;
  readonly effects = new Map<number, Effect>();
  /** Routes with an unknown outcome that the code has not resolved. */
  readonly closedRoutes = new Set<string>();
  /** Requests and steps. */
  effectCount = 0;
  lastEffectAt = 0;
  bytes = 0;
  change: Uint8Array | undefined;
  #history: { position: number; record: TurnRecord }[] = [];

  constructor(version: string) {
    this.version = version;
  }

  get history(): TurnRecord[] {
    return this.#history.map(({ record }) => record);
  }

  apply(position: number, record: TurnRecord | Extract<JournalRecord, { type: "restarted" }>): void {
    this.bytes += weightOf(record);
    if (record.type === "restarted") {
      this.#restart(record.effect, record.from);
      return;
    }
    // A replay matches requests by hash and has no use for their bodies.
    this.#history.push({ position, record: record.type === "requested" ? { ...record, data: undefined } : record });

    if (record.type === "requested" || record.type === "stepped") {
      this.effectCount++;
      this.lastEffectAt = position;
    }
    if (record.type === "requested") {
      const { method, url, hash, safe } = record;
      this.effects.set(record.effect, { route: routeOf(method, url), hash, safe, done: false, respondedAt: undefined });
    } else if (record.type === "responded") {
      const effect = this.effects.get(record.effect) as Effect;
      effect.respondedAt ??= position;
      effect.done = record.done === true;
    }
    this.#trackRoutes(record);
  }

  #trackRoutes(record: TurnRecord): void {
    if (record.type === "resolved") this.closedRoutes.delete(record.route);
    else if (record.type === "responded" && record.error?.code === OUTCOME_UNKNOWN) {
      this.closedRoutes.add((this.effects.get(record.effect) as Effect).route);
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
