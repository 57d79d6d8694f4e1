import type { Config } from "../../../libs/platform/config.ts";
import { addressOf } from "../../../libs/protocol/address.ts";
import { DormouseError, messageOf } from "../../../libs/protocol/errors.ts";
import { assertWithin, type Limits, overLimit } from "../../../libs/protocol/limits.ts";
import type { JournalRecord } from "../../../libs/protocol/records.ts";
import type { Fold } from "../../../libs/session/fold.ts";
import { ParcelLimits } from "../../../libs/transfer/parcel-limits.ts";

/** A running session passes some limits before it is stopped: by a last record, or by differences not yet compacted. */
const SLACK = 3;

export const malformed = (problem: string): DormouseError => new DormouseError("invalid_request", problem);

/** Stands for bulk that only its length matters of. Memory that is never written takes no room. */
export const standIn = (size: number): Uint8Array => new Uint8Array(size);

/** Folds imported records as a node will, and refuses those that no session could have made. */
export class Audit {
  readonly fold: Fold;
  readonly #config: Config;
  #hasFiles = false;

  constructor(fold: Fold, config: Config) {
    this.fold = fold;
    this.#config = config;
  }

  apply(record: JournalRecord): void {
    const { fold } = this;
    const { inbox, turn, nextTask } = fold;
    const place = `its ${record.type} record at position ${fold.position + 1}`;
    if (record.type === "accepted" && inbox.has(record.key)) throw malformed(`${place} repeats a task`);
    if (record.type === "started" && (turn || nextTask?.key !== record.key)) throw malformed(`${place} is out of turn`);
    try {
      fold.apply(record);
    } catch (error) {
      throw malformed(`${place} does not follow from those before it: ${messageOf(error)}`);
    }
    if (record.type === "filed" || record.type === "restored") {
      this.#hasFiles = true;
      this.#checkFiles();
    }
    this.#checkSizes();
  }

  /** Keeps a whole journal's fold as small as the session. */
  forgetState(): void {
    this.fold.compactState(standIn(0));
    if (this.#hasFiles) this.fold.workspace.takeSnapshot();
  }

  /** At the head. */
  finish(): void {
    const { turn, workspace } = this.fold;
    const { limits } = this.#config;
    this.#checkSizes();
    assertWithin("the number of files", workspace.tree.count, "workspaceFiles", limits);
    new ParcelLimits(this.#config).addBytes(workspace.tree.bytes);
    // A call that cannot be addressed is answered at once, so it is never open.
    for (const ask of turn?.waits.open.values() ?? [])
      if ("session" in ask && ask.session !== undefined)
        addressOf({ tenant: "-", agent: "a", sessionId: ask.session }, limits);
  }

  #checkFiles(): void {
    this.#check("the number of files", this.fold.workspace.tree.count / SLACK, "workspaceFiles");
    this.#check("its list of files", this.fold.workspace.bytes, "turnBytes");
  }

  #checkSizes(): void {
    const { inbox, signals, schedules, backlogBytes, stateBytes, turn } = this.fold;
    const { limits } = this.#config;
    this.#check("its inbox", Math.max(inbox.size - limits.schedules, signals.size), "inboxTasks");
    this.#check("its inbox", backlogBytes / SLACK, "inboxBytes");
    this.#check("the number of schedules", schedules.size, "schedules");
    this.#check("its state", stateBytes / (SLACK + 1), "stateBytes");
    this.#check("its turn's effects", (turn?.effectCount ?? 0) - 1, "turnEffects");
    this.#check("its turn's journal", (turn?.bytes ?? 0) - limits.stateBytes, "turnBytes");
  }

  #check(what: string, size: number, name: keyof Limits): void {
    const limit = this.#config.limits[name];
    if (size > limit) throw new DormouseError("limit_exceeded", overLimit(what, name, limit));
  }
}

/** When a wait or a schedule next falls due; 0 for never. */
export function wakeAtOf({ turn, schedules }: Fold): number {
  let at = turn?.suspended?.until ?? Number.POSITIVE_INFINITY;
  for (const until of turn?.waits.deadlines.values() ?? []) at = Math.min(at, until);
  for (const schedule of schedules.values()) at = Math.min(at, schedule.at);
  return Number.isFinite(at) ? Math.max(1, at) : 0;
}
