const BATCH = 128;

interface Waiting<Item, Result> {
  item: Item;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

/** Works on one batch of a lane at a time. What arrives meanwhile makes the next batch. Its callers bound the queues. */
export function lanes<Item, Result>(
  work: (items: Item[]) => Promise<Result[]>,
): (lane: string, item: Item) => Promise<Result> {
  const queues = new Map<string, Waiting<Item, Result>[]>();

  async function drain(lane: string, queue: Waiting<Item, Result>[]): Promise<void> {
    while (queue.length > 0) {
      const batch = queue.splice(0, BATCH);
      try {
        const results = await work(batch.map(({ item }) => item));
        for (const [index, { resolve }] of batch.entries()) resolve(results[index] as Result);
      } catch (error) {
        for (const { reject } of batch) reject(error);
      }
    }
    queues.delete(lane);
  }

  return (lane, item) =>
    new Promise((resolve, reject) => {
      const queue = queues.get(lane) ?? [];
      queue.push({ item, resolve, reject });
      if (queues.has(lane)) return;
      queues.set(lane, queue);
      void drain(lane, queue);
    });
}
