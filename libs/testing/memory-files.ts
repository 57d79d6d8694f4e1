import { filesOver } from "../guest/files.ts";
import { encode } from "../protocol/codec.ts";
import { bytesOfText } from "../protocol/file-path.ts";
import type { FileJob } from "../protocol/jobs.ts";
import { DEFAULT_LIMITS } from "../protocol/limits.ts";
import type { TaskKey } from "../protocol/task-key.ts";
import type { FileChange, Parcel } from "../protocol/workspace.ts";
import type { Files } from "../sdk/workspace.ts";
import type { FileTree } from "../session/file-tree.ts";
import { type Done, doFileJob, type Place, unpack } from "../workspace/file-jobs.ts";
import { unpackingError } from "../workspace/job-errors.ts";
import { type Packs, PackWriter } from "../workspace/packs.ts";
import { wrapParcel } from "../workspace/parcel.ts";
import type { MemorySession } from "./memory-session.ts";

/** All of a test's sessions share them, so a grant copies nothing. */
export function memoryPacks(): Packs {
  const packs = new Map<string, Uint8Array>();
  return {
    address: "",
    origin: 0,
    store: {
      putPack: async ({ pack, data }) => void packs.set(pack, data),
      readPack: async ({ pack, offset, length }) => packs.get(pack)?.subarray(offset, offset + length) ?? null,
    },
  };
}

/** What `ctx.files` is to an agent, for a test and its handlers. */
export const filesDoneBy = (doJob: (job: FileJob, bulk?: Uint8Array) => Promise<Done>): Files =>
  filesOver(async (job, bulk) => (await doJob(job, bulk)).result);

/** A session's files, handled by the same code as on a node. */
export class MemoryFiles {
  readonly #session: MemorySession;

  constructor(session: MemorySession) {
    this.#session = session;
  }

  /** Gives the job's result and changes, and changes nothing itself. */
  async do(job: FileJob, bulk: Uint8Array = new Uint8Array(), tree?: FileTree): Promise<Done> {
    const done = await doFileJob(this.#placeFor(tree), job, bulk);
    for (const [, entry] of done.changes ?? []) if (entry?.kind === "file") entry.mtime = this.#session.time.now;
    return done;
  }

  file(changes: FileChange[] = [], collectedFor?: number): void {
    if (changes.length === 0) return;
    const record = { type: "filed", collectedFor, data: encode(changes) } as const;
    this.#session.handle({ type: "files", what: "record", record });
  }

  /** The upload that does what the job does. */
  async parcelFor(job: FileJob & { path: string }, bulk?: Uint8Array): Promise<Parcel> {
    const { tree, packs } = this.#placeFor();
    const { changes = [] } = await this.do(job, bulk);
    // A turn ahead of the upload may yet make the file.
    if (job.kind === "remove") changes[0] ??= [tree.resolve(bytesOfText(job.path), false), null];
    return wrapParcel(new PackWriter(packs), packs.origin, changes);
  }

  async unpack(key: TaskKey, parcel: Parcel): Promise<void> {
    const outcome = await unpack(this.#placeFor(), parcel).then(
      (changes) => ({ data: encode(changes) }),
      (thrown) => ({ error: unpackingError(thrown) }),
    );
    this.#session.handle({ type: "files", what: "unpacked", key, ...outcome });
  }

  #placeFor(tree = this.#session.fold.workspace.tree): Place {
    const { agent, outside } = this.#session;
    return { tree, packs: outside.packs, limits: DEFAULT_LIMITS, diskBytes: agent.codeLimits.diskBytes };
  }
}
