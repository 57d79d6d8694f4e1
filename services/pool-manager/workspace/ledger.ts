import { encode } from "../../../libs/protocol/codec.ts";
import type { FileChange } from "../../../libs/protocol/workspace.ts";
import type { Surroundings } from "./surroundings.ts";

/** The one way in which a workspace's manifest changes. */
export class Ledger {
  readonly #handle: Surroundings["handle"];
  #last: Promise<unknown> = Promise.resolve();

  constructor(handle: Surroundings["handle"]) {
    this.#handle = handle;
  }

  /** Runs work after all before it, so that the manifest stays as the work found it until that files its changes. */
  readonly inOrder = <Result>(work: () => Promise<Result>): Promise<Result> => {
    const result = this.#last.then(work);
    this.#last = result.catch(() => {});
    return result;
  };

  /** Their bytes must be durable. An effect's end must follow in the same tick, so that one commit has both. */
  file(changes: FileChange[], collectedFor?: number): void {
    if (changes.length === 0) return;
    this.#handle({ type: "files", what: "record", record: { type: "filed", collectedFor, data: encode(changes) } });
  }
}
