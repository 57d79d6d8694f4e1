import type { RawMember } from "../../../libs/backup/file.ts";

/** Enough for most sessions as a whole. */
const AHEAD_BYTES = 256 * 1024;

type Members = AsyncGenerator<RawMember>;

async function begin(members: Members): Promise<[first: RawMember[], rest: Members]> {
  const first: RawMember[] = [];
  for (let bytes = 0; bytes < AHEAD_BYTES; ) {
    const { done, value } = await members.next();
    if (done) break;
    first.push(value);
    bytes += value.body.length;
  }
  return [first, members];
}

/** Gives the results in order, with up to `window` of them under way. */
export async function* mapAhead<Item, Result>(
  items: Iterable<Item> | AsyncIterable<Item>,
  window: number,
  work: (item: Item) => Promise<Result>,
): AsyncGenerator<Result> {
  const pending: Promise<Result>[] = [];
  for await (const item of items) {
    const result = work(item);
    // It is awaited later, unless the reader has left.
    result.catch(() => {});
    if (pending.push(result) >= window) yield pending.shift() as Promise<Result>;
  }
  for (const result of pending) yield result;
}

/** Joins the members of many sessions, while the starts of the next ones are being read. */
export async function* joinAhead<Item>(
  items: AsyncIterable<Item>,
  window: number,
  open: (item: Item) => Members,
): Members {
  for await (const [first, rest] of mapAhead(items, window, (item) => begin(open(item)))) {
    yield* first;
    yield* rest;
  }
}
