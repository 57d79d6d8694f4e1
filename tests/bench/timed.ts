export interface Timed<Result> {
  ms: number;
  result: Result;
}

export async function timed<Result>(work: () => Promise<Result>): Promise<Timed<Result>> {
  const startedAt = performance.now();
  const result = await work();
  return { ms: performance.now() - startedAt, result };
}

/** Gives the time, if the result is right. */
export function checked({ ms, result }: Timed<unknown>, expected: unknown): number {
  if (result === expected) return ms;
  throw new Error(`got ${JSON.stringify(result)}, not ${JSON.stringify(expected)}`);
}
