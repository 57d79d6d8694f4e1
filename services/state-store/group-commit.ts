import { blobsIn, endOf, taskKeysIn, tokensIn } from "../../libs/journal/packing.ts";
import { partitionOf, partsOf } from "../../libs/protocol/address.ts";
import { isBlob } from "../../libs/protocol/payload.ts";
import type { Entry } from "../../libs/protocol/records.ts";
import type { CommitRequest } from "../../libs/protocol/store.ts";
import { leavesByOutbox } from "./outbox-messages.ts";
import { asBuffer, type Scripts } from "./scripts.ts";

/** Redis does nothing else while a script runs, so each gets a bounded batch. */
const MAX_BATCH_COMMITS = 128;
const MAX_BATCH_BYTES = 1024 * 1024;

interface Batch {
  commits: object[];
  attachments: Buffer[];
  bytes: number;
  callers: { resolve(outcome: "committed" | "fenced"): void; reject(error: unknown): void }[];
}

/** Commits in rounds: all that arrived during the last go as one fenced script for each partition, and share one fsync. */
export class GroupCommit {
  readonly #scripts: Scripts;
  readonly #batches = new Map<number, Batch>();
  #inRound = false;

  constructor(scripts: Scripts) {
    this.#scripts = scripts;
  }

  commit(request: CommitRequest, entry: Entry): Promise<"committed" | "fenced"> {
    const { address, snapshot } = request;
    const partition = partitionOf(address, this.#scripts.partitions);
    const batch = this.#batchFor(partition);
    const attach = (bytes: Uint8Array): number => {
      batch.bytes += bytes.length;
      // Lua counts from 1, and the list of commits comes first.
      return batch.attachments.push(asBuffer(bytes)) + 1;
    };
    batch.commits.push({
      address,
      epoch: request.epoch,
      node: request.node,
      attempt: request.attempt,
      after: entry.after,
      head: endOf(entry),
      entry: attach(request.entry),
      tasks: taskKeysIn(entry),
      blobs: blobsIn(entry),
      outbox: entry.records.some(leavesByOutbox),
      posts: entry.records.some(({ type }) => type === "posted") || undefined,
      unfinished: request.unfinished,
      busy: request.unfinished > 0 && !request.asleep,
      wakeAt: request.wakeAt,
      tokens: tokensIn(entry),
      newest: request.newestStamp,
      release: request.release,
      sessionId: request.first && attach(Buffer.from(partsOf(address).sessionId)),
      snapshot: snapshot && {
        position: snapshot.position,
        ...(isBlob(snapshot.data) ? snapshot.data : { data: attach(snapshot.data) }),
      },
    });
    return new Promise((resolve, reject) => {
      batch.callers.push({ resolve, reject });
      if (batch.callers.length >= MAX_BATCH_COMMITS || batch.bytes >= MAX_BATCH_BYTES)
        void this.#send(partition, batch);
    });
  }

  #batchFor(partition: number): Batch {
    let batch = this.#batches.get(partition);
    if (batch) return batch;
    if (!this.#inRound) {
      this.#inRound = true;
      setImmediate(() => void this.#rounds());
    }
    batch = { commits: [], attachments: [], bytes: 0, callers: [] };
    this.#batches.set(partition, batch);
    return batch;
  }

  async #rounds(): Promise<void> {
    while (this.#batches.size > 0)
      await Promise.all([...this.#batches].map(([partition, batch]) => this.#send(partition, batch)));
    this.#inRound = false;
  }

  #send(partition: number, { commits, attachments, callers }: Batch): Promise<void> {
    this.#batches.delete(partition);
    return this.#scripts
      .onPartition<(number | Buffer)[]>("commit", partition, JSON.stringify(commits), ...attachments)
      .then(
        (results) => {
          for (const [index, { resolve, reject }] of callers.entries()) {
            const result = results[index];
            if (typeof result === "number") resolve(result === 1 ? "committed" : "fenced");
            else reject(new Error(`Redis refused a commit: ${result}`));
          }
        },
        (error) => {
          for (const { reject } of callers) reject(error);
        },
      );
  }
}
