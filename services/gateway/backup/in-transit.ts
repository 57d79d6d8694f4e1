import { setTimeout as sleep } from "node:timers/promises";
import { within } from "../../../libs/bus/retry.ts";
import { endOf } from "../../../libs/journal/packing.ts";
import { type Address, tenantOf } from "../../../libs/protocol/address.ts";
import { DormouseError } from "../../../libs/protocol/errors.ts";
import type { Entry } from "../../../libs/protocol/records.ts";
import type { TaskKey } from "../../../libs/protocol/task-key.ts";
import type { BackupContext } from "./calls.ts";

/** An entry's time is its node's, which may be behind Redis's. */
const CLOCK_SKEW_MS = 60_000;
/** The outbox forgets a message a moment after its receipt. */
const SETTLE_MS = 2000;
const RECHECK_MS = 100;
const MAX_ITEMS = 200_000;

/**
 * Tells which messages between agents an import has to deliver. Sessions are read one after another, so a message that
 * arrives during the export may be behind its sender's head and past its recipient's. All such were in the outbox at the
 * start, or were committed after it. A recipient that has one already knows it by its key.
 */
export class InTransit {
  readonly #context: BackupContext;
  readonly #isExported: (address: Address) => boolean;
  readonly #atStart = new Set<string>();
  #startedAt = Number.POSITIVE_INFINITY;

  constructor(context: BackupContext, isExported: (address: Address) => boolean) {
    this.#context = context;
    this.#isExported = isExported;
  }

  /** Comes before any session is read. `prefix` is that of their addresses. */
  async start(prefix: string): Promise<void> {
    const { backup, submissions } = this.#context;
    for (let partition = 0; partition < submissions.partitions; partition++) {
      let cursor = "0";
      do {
        const page = await backup.scanOutbox({ partition, prefix, cursor });
        this.#startedAt = Math.min(this.#startedAt, page.now);
        for (const item of page.items) this.#atStart.add(item);
        if (this.#atStart.size > MAX_ITEMS)
          throw new DormouseError("unavailable", "the outbox has a long backlog: export once it has cleared");
        cursor = page.cursor;
      } while (cursor !== "0");
    }
  }

  /** The positions of the entry's messages that are to be delivered. Those to a skill are given their session.
   * `updatedAt` is the sender's. */
  async undeliveredIn(address: Address, updatedAt: number, entry: Entry): Promise<number[]> {
    const end = endOf(entry);
    const isRecent = updatedAt >= this.#startedAt && entry.at >= this.#startedAt - CLOCK_SKEW_MS;
    if (!isRecent && !this.#atStart.has(`${address} ${end}`)) return [];
    const positions: number[] = [];
    let isStuck: boolean | undefined;
    for (const [index, record] of entry.records.entries()) {
      if (record.type !== "posted") continue;
      // Routes are not exported, and another worker would not know a repeat.
      if (typeof record.to !== "string")
        record.to = (await this.#context.backup.routeOf({ tenant: tenantOf(address), key: record.key })) ?? record.to;
      // Any other recipient is not there to tell a repeat.
      const isKnown = typeof record.to === "string" && (await this.#willKnow(record.to, record.key));
      if (!isKnown) isStuck ??= await this.#staysInOutbox(address, entry);
      if (isKnown || isStuck) positions.push(entry.after + index + 1);
    }
    return positions;
  }

  async #willKnow(address: Address, key: TaskKey): Promise<boolean> {
    if (!this.#isExported(address)) return false;
    // A deleted session's keys are not exported.
    const [found] = await this.#context.store.lookUp({ address, keys: [key] });
    return found !== "deleted";
  }

  async #staysInOutbox(address: Address, entry: Entry): Promise<boolean> {
    const hasTime = within(Math.min(SETTLE_MS, entry.at + SETTLE_MS - Date.now()));
    while (await this.#context.backup.isInOutbox({ address, end: endOf(entry) })) {
      if (!hasTime()) return true;
      await sleep(RECHECK_MS);
    }
    return false;
  }
}
