import type { Asked, GuestRecord, Requested, ResponsePart, Scope, TurnRecord } from "../protocol/records.ts";

/** Something from outside that the turn's code was given. Their order is all that a replay has to force. */
export type Delivery = Extract<GuestRecord, { type: "seen" | "fired" | "stepped" }>;

/** Something that the code put out and expects no answer to. A replay knows it by its number among its kind. */
export type Output = Exclude<GuestRecord, Delivery | { type: "seeded" | "read" }>;

export type Recorded = Requested | Asked;

/** What the code did between one delivery and the next. */
interface Segment {
  delivery: Delivery | undefined;
  clock: number[];
  requests: Recorded[];
}

const keyOf = (scope: Scope, detail: string): string => `${detail} ${scope}`;

/**
 * A turn's recorded past, as its code meets it again. Outside steps, everything is played in its recorded order.
 * A finished step is skipped whole; an unfinished one runs again and has its own requests answered as it makes them.
 */
export class Replay {
  seed: Uint8Array | undefined;
  /** The number for the next new request. */
  nextEffect = 1;
  readonly responses = new Map<number, ResponsePart[]>();
  /** The order in which effects were answered. Answers that the code has not seen yet are given in that order. */
  readonly finishOrder = new Map<number, number>();
  readonly #segments: Segment[] = [{ delivery: undefined, clock: [], requests: [] }];
  #current = 0;
  readonly #stepClocks = new Map<Scope, number[]>();
  readonly #finishedSteps = new Set<Scope>();
  readonly #requests = new Map<string, Recorded[]>();
  readonly #unclaimed = new Set<Recorded>();
  readonly #outputs = new Map<string, number>();

  constructor(history: TurnRecord[]) {
    for (const record of history) this.#add(record);
  }

  /** Readings for the segment being played, or for a step. */
  clockOf(scope: Scope): number[] {
    return scope === "" ? this.#segment.clock : (this.#stepClocks.get(scope) ?? []);
  }

  get nextDelivery(): Delivery | undefined {
    return this.#segments[this.#current + 1]?.delivery;
  }

  /** A request that the code must make before the replay can go on. */
  get awaitedRequest(): Recorded | undefined {
    const { requests } = this.#segment;
    while (requests.length > 0 && !this.#unclaimed.has(requests.at(-1) as Recorded)) requests.pop();
    return requests.at(-1);
  }

  advance(): void {
    this.#current++;
  }

  hasStep(step: Scope): boolean {
    return this.#finishedSteps.has(step);
  }

  /** Equal requests are matched in order. */
  claimRequest(scope: Scope, hash: string): Recorded | undefined {
    const request = this.#requests.get(keyOf(scope, hash))?.shift();
    if (request) this.#unclaimed.delete(request);
    return request;
  }

  /** An unsafe request that this step made before and has not made again. */
  unclaimedUnsafeIn(step: Scope): Requested | undefined {
    for (const request of this.#unclaimed)
      if (request.scope === step && request.type === "requested" && !request.safe) return request;
    return undefined;
  }

  /** Gives whether the journal already has this output. */
  claimOutput({ scope, type }: Pick<Output, "scope" | "type">): boolean {
    if (this.#outputs.size === 0) return false;
    const left = this.#outputs.get(keyOf(scope, type)) ?? 0;
    if (left > 0) this.#outputs.set(keyOf(scope, type), left - 1);
    return left > 0;
  }

  get #segment(): Segment {
    return this.#segments[this.#current] as Segment;
  }

  #add(record: TurnRecord): void {
    const last = this.#segments.at(-1) as Segment;
    switch (record.type) {
      case "seeded":
        this.seed = record.seed;
        break;
      case "read":
        (record.scope === "" ? last.clock : listIn(this.#stepClocks, record.scope)).push(...record.clock);
        break;
      case "requested":
      case "asked":
        this.nextEffect = Math.max(this.nextEffect, record.effect + 1);
        this.#unclaimed.add(record);
        listIn(this.#requests, keyOf(record.scope, record.hash)).push(record);
        if (record.scope === "") last.requests.push(record);
        break;
      case "responded":
        listIn(this.responses, record.effect).push(record);
        if (record.done) this.finishOrder.set(record.effect, this.finishOrder.size + 1);
        break;
      case "seen":
      case "fired":
      case "stepped":
        if (record.type === "stepped") this.#finishedSteps.add(record.step);
        this.#segments.push({ delivery: record, clock: [], requests: [] });
        break;
      default: {
        const key = keyOf(record.scope, record.type);
        this.#outputs.set(key, (this.#outputs.get(key) ?? 0) + 1);
      }
    }
  }
}

export function listIn<Key, Item>(
  lists: { get(key: Key): Item[] | undefined; set(key: Key, list: Item[]): unknown },
  key: Key,
): Item[] {
  let list = lists.get(key);
  if (!list) {
    list = [];
    lists.set(key, list);
  }
  return list;
}
