import { isUnavailable } from "../../libs/bus/retry.ts";
import { bytesOf, putBlob } from "../../libs/journal/blobs.ts";
import type { Submissions } from "../../libs/journal/submissions.ts";
import { type Address, partsOf } from "../../libs/protocol/address.ts";
import { type Refusal, refusalOf } from "../../libs/protocol/errors.ts";
import { isBlob, NO_INPUT, type Payload } from "../../libs/protocol/payload.ts";
import type { CallSite, Posted } from "../../libs/protocol/records.ts";
import type { BlobStore } from "../../libs/protocol/store.ts";
import { taskIdOf } from "../../libs/protocol/task-key.ts";
import type { Grant } from "./grants.ts";

/** Refusals that a second delivery of the same task might not meet. */
const PASSING = new Set<Refusal["code"]>(["session_busy", "inbox_full", "store_full"]);

/** Takes one session's message to another, by the same way as any task. */
export class Courier {
  readonly #submissions: Submissions;
  readonly #blobs: BlobStore;
  readonly #grant: Grant;

  constructor(submissions: Submissions, blobs: BlobStore, grant: Grant) {
    this.#submissions = submissions;
    this.#blobs = blobs;
    this.#grant = grant;
  }

  /** Resolves once the recipient's journal has it, or the sender's has the refusal. Rejects if it must be tried again. */
  async deliver(from: Address, { to, key, trace, purpose, site, data = NO_INPUT }: Posted<Payload>): Promise<void> {
    const refusal = await refusalOrRetry(async () => {
      // Each session owns its blobs and packs, so that deleting one breaks no other.
      const input = isBlob(data) ? await putBlob(this.#blobs, to, await bytesOf(this.#blobs, from, data), true) : data;
      const files = purpose.kind === "task" && purpose.files;
      const own = files ? { ...purpose, files: await this.#grant(from, to, files) } : purpose;
      await this.#submissions.submit({ address: to, key, trace, input, purpose: own, waitMs: 0 });
    });
    // The outbox may deliver it again, and a task whose sender was told of a refusal must not run after all.
    if (site && refusal && PASSING.has(refusal.code))
      await this.deliver(from, { type: "posted", to, key, trace, purpose: { kind: "cancel" } });
    const isSend = purpose.kind === "task" && !purpose.caller;
    if (!site || !(refusal || isSend)) return;
    const receipt = Buffer.from(JSON.stringify({ taskId: taskIdOf(to, key), sessionId: partsOf(to).sessionId }));
    await refusalOrRetry(() => this.#answer(from, trace, site, refusal ? NO_INPUT : receipt, refusal));
  }

  #answer(
    address: Address,
    trace: string,
    { key, effect }: CallSite,
    input: Uint8Array,
    error: Refusal | undefined,
  ): Promise<unknown> {
    return this.#submissions.submit({
      address,
      key,
      trace,
      input,
      purpose: { kind: "answer", effect, error },
      waitMs: 0,
    });
  }
}

/** Gives a refusal that is final, and throws one that is not. */
async function refusalOrRetry(attempt: () => Promise<unknown>): Promise<Refusal | undefined> {
  try {
    await attempt();
    return undefined;
  } catch (error) {
    if (isUnavailable(error)) throw error;
    return refusalOf(error);
  }
}
