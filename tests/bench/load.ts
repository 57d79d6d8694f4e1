interface Load {
  /** How many calls are in flight at once. */
  lanes?: number;
  count?: number;
  ms?: number;
}

export interface Timings {
  /** Of each call. */
  latenciesMs: number[];
  elapsedMs: number;
}

/** A closed loop: each lane makes its next call when its last has ended, until the count or the time is used up. */
export async function runLoad(
  { lanes = 1, count = Number.POSITIVE_INFINITY, ms = Number.POSITIVE_INFINITY }: Load,
  call: (lane: number, index: number) => Promise<unknown>,
): Promise<Timings> {
  const latenciesMs: number[] = [];
  const startedAt = performance.now();
  let next = 0;
  const drive = async (_: unknown, lane: number) => {
    for (let before = performance.now(); next < count && before - startedAt < ms; ) {
      await call(lane, next++);
      const after = performance.now();
      latenciesMs.push(after - before);
      before = after;
    }
  };
  await Promise.all(Array.from({ length: lanes }, drive));
  return { latenciesMs, elapsedMs: performance.now() - startedAt };
}

export const forEach = <Item>(items: Item[], lanes: number, call: (item: Item) => Promise<unknown>): Promise<Timings> =>
  runLoad({ lanes, count: items.length }, (_, index) => call(items[index]));

/** Interpolates, so that the median of two runs lies between them. */
export function quantile(values: number[], fraction: number): number {
  const sorted = Float64Array.from(values).sort();
  const place = (sorted.length - 1) * fraction;
  const [below, above] = [sorted[Math.floor(place)], sorted[Math.ceil(place)]];
  return below + (above - below) * (place % 1);
}
