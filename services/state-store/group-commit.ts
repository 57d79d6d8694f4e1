import { blobsIn, endOf, taskKeysIn, tokensIn } from "../../libs/journal/packing.ts";
import { partitionPrefix } from "../../libs/platform/redis.ts";
import { partitionOf, partsOf } from "../../libs/protocol/address.ts";
import { isBlob } from "../../libs/protocol/payload.ts";
import type { Entry } from "../../libs/protocol/records.ts";
import type { CommitRequest } from "../../libs/protocol/store.ts";
import { leavesByOutbox } from "./outbox-messages.ts";
import type { Scripts } from "./scripts.ts";

/** Redis does nothing else while a script runs, so each gets a bounded batch. */
const MAX_BATCH_COMMITS = 128;
const MAX_BATCH_BYTES = 1024 * 1024;

interface Batch {
  /** Each is the arguments of `apply` in commit.lua. */
  commits: unknown[][];
  attachments: Uint8Array[];
  bytes: number;
  callers: { resolve(outcome: "committed" | "fenced"): void; reject(error: unknown): void }[];
}

function attach(batch: Batch, bytes: Uint8Array): [first: number, last: number] {
  batch.attachments.push(bytes);
  batch.bytes += bytes.length;
  // Lua counts from 1.
  return [batch.bytes - bytes.length + 1, batch.bytes];
}

/** What only some commits have. */
function extrasOf(batch: Batch, request: CommitRequest, entry: Entry): object | undefined {
  const { address, snapshot, wakeAt, first, release } = request;
  const blobs = blobsIn(entry);
  const posts = entry.records.some(({ type }) => type === "posted") || undefined;
  const tokens = tokensIn(entry) || undefined;
  if (!(snapshot || wakeAt !== undefined || first || release || blobs.length > 0 || posts || tokens)) return undefined;
  return {
    blobs,
    posts,
    tokens,
    wakeAt,
    release,
    sessionId: first && attach(batch, Buffer.from(partsOf(address).sessionId)),
    snapshot: snapshot && {
      position: snapshot.position,
      ...(isBlob(snapshot.data) ? snapshot.data : { data: attach(batch, snapshot.data) }),
    },
  };
}

/**
 * Commits in rounds: all that arrived during the last go as one fenced script, and share one fsync. A script for each
 * partition, which Redis Cluster would need, would mostly carry one commit, and costs more than that does.
 */
export class GroupCommit {
  readonly #scripts: Scripts;
  #batch: Batch | undefined;
  #inRound = false;

  constructor(scripts: Scripts) {
    this.#scripts = scripts;
  }

  commit(request: CommitRequest, entry: Entry): Promise<"committed" | "fenced"> {
    const { address, unfinished } = request;
    const batch = this.#openBatch();
    const commit: unknown[] = [
      partitionPrefix(partitionOf(address, this.#scripts.partitions)),
      address,
      String(request.epoch),
      request.node,
      String(request.attempt),
      String(entry.after),
      String(endOf(entry)),
      attach(batch, request.entry),
      taskKeysIn(entry),
      entry.records.some(leavesByOutbox),
      String(request.newestStamp),
      String(unfinished),
      unfinished > 0 && !request.asleep ? "1" : "0",
    ];
    const extras = extrasOf(batch, request, entry);
    if (extras) commit.push(extras);
    batch.commits.push(commit);
    return new Promise((resolve, reject) => {
      batch.callers.push({ resolve, reject });
      if (batch.callers.length >= MAX_BATCH_COMMITS || batch.bytes >= MAX_BATCH_BYTES) void this.#send(batch);
    });
  }

  #openBatch(): Batch {
    if (!this.#inRound) setImmediate(() => void this.#rounds());
    this.#inRound = true;
    this.#batch ??= { commits: [], attachments: [], bytes: 0, callers: [] };
    return this.#batch;
  }

  async #rounds(): Promise<void> {
    while (this.#batch) await this.#send(this.#batch);
    this.#inRound = false;
  }

  #send({ commits, attachments, callers }: Batch): Promise<void> {
    this.#batch = undefined;
    return this.#scripts
      .onPartition<(number | Buffer)[]>("commit", 0, JSON.stringify(commits), Buffer.concat(attachments))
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
