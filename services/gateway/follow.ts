import { watchCommits } from "../../libs/bus/commit-feed.ts";
import { retry } from "../../libs/bus/retry.ts";
import { endOf, unpackEntry } from "../../libs/journal/packing.ts";
import type { Address } from "../../libs/protocol/address.ts";
import type { Entry } from "../../libs/protocol/records.ts";
import type { Gateway } from "./gateway.ts";

/** How often the journal is read although no commit was announced, in case an announcement was lost. */
const POLL_MS = 3000;
/** A reader that falls further behind than this reads the journal, at its own pace. */
const MAX_ANNOUNCED_BYTES = 256 * 1024;

/**
 * A session's entries that hold records past `after`, in order and without gaps, until the signal aborts.
 * An announced commit is used only when it follows on directly; anything else is read from the journal.
 */
export async function* follow(
  { bus, store }: Gateway,
  address: Address,
  after: number,
  signal: AbortSignal,
): AsyncGenerator<Entry> {
  let position = after;
  let announced: Uint8Array[] = [];
  let announcedBytes = 0;
  let mustRead = true;
  let wake = (): void => {};
  const readSoon = (): void => {
    mustRead = true;
    wake();
  };
  const unsubscribe = watchCommits(bus, address, (data) => {
    announcedBytes += data.length;
    if (announcedBytes > MAX_ANNOUNCED_BYTES) return readSoon();
    announced.push(data);
    wake();
  });
  const stopWatching = bus.onConnectionChange(readSoon);
  const poll = setInterval(readSoon, POLL_MS);
  signal.addEventListener("abort", readSoon);

  try {
    while (!signal.aborted) {
      const reading: boolean = mustRead;
      let packed = announced;
      announced = [];
      announcedBytes = 0;
      mustRead = false;
      let head = 0;
      if (reading) {
        const read = (): Promise<{ head: number; entries: Uint8Array[] }> => store.read({ address, after: position });
        ({ head, entries: packed } = await retry(read, () => !signal.aborted));
      } else if (packed.length === 0) {
        await new Promise<void>((resolve) => {
          wake = resolve;
        });
      }
      for (const bytes of packed) {
        const entry = unpackEntry(bytes);
        if (endOf(entry) <= position) continue;
        // A gap in the journal itself is a deleted session.
        mustRead ||= !reading && entry.after > position;
        if (!reading && entry.after > position) break;
        position = endOf(entry);
        yield entry;
      }
      if (packed.length === 0) position = Math.max(position, head);
      mustRead ||= position < head;
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    unsubscribe();
    stopWatching();
    clearInterval(poll);
    signal.removeEventListener("abort", readSoon);
  }
}
