import type { TaskError } from "../protocol/api.ts";
import { type Limits, overLimit } from "../protocol/limits.ts";
import { NO_INPUT } from "../protocol/payload.ts";
import type { Accepted, Egressed } from "../protocol/records.ts";
import type { TaskKey } from "../protocol/task-key.ts";
import type { Gate } from "./gate.ts";
import type { Emit, FilesEvent } from "./messages.ts";
import type { Tasks } from "./tasks.ts";
import { mayChangeWorld } from "./turn-fold.ts";

const UNRESOLVED =
  "the outcome of an earlier command is unknown, so commands can only read from the network until the agent calls ctx.resolve";

/** What a session decides about its workspace: when files go in, when it may sleep, and when a connection may leave. */
export class Files {
  /** Background processes are running. */
  busy = false;
  #unsaved = false;
  readonly #gate: Gate;
  readonly #tasks: Tasks;
  readonly #limits: Limits;
  readonly #emit: Emit;
  #unpacking: TaskKey | undefined;
  /** Not a record: until its turn has started, a task's files can go in again with the same result. */
  #unpacked: TaskKey | undefined;
  #saving: "no" | "asked" | "done" = "no";
  #connections = 0;

  constructor(gate: Gate, tasks: Tasks, limits: Limits, emit: Emit) {
    this.#gate = gate;
    this.#tasks = tasks;
    this.#limits = limits;
    this.#emit = emit;
  }

  /** Gives whether the next task's turn can begin. If not, its files are on their way in. */
  admit(task: Accepted): boolean {
    this.#saving = "no";
    this.#connections = 0;
    return this.#gate.fold.turn !== undefined || this.bringIn(task);
  }

  /** Gives whether the task's files are in place, and if not, has them put there. */
  bringIn({ key, files, restore }: Accepted): boolean {
    if (!files || this.#unpacked === key) return true;
    if (this.#unpacking !== key) this.#emit({ type: "unpack", key, files, restore });
    this.#unpacking = key;
    return false;
  }

  get isUnpacking(): boolean {
    return this.#unpacking !== undefined && this.#gate.fold.inbox.has(this.#unpacking);
  }

  /** Gives whether the journal has all that the code sandbox has changed. If not, that is being stored: ask again. */
  save(): boolean {
    if (!this.#unsaved || this.#saving === "done") {
      this.#saving = "no";
      return true;
    }
    if (this.#saving === "no") this.#emit({ type: "save-files" });
    this.#saving = "asked";
    return false;
  }

  maySleep(): boolean {
    const { turn } = this.#gate.fold;
    // A turn that is handed on may have been in the middle of a command.
    return (turn !== undefined && !turn.suspended) || this.save();
  }

  handle(event: FilesEvent): void {
    switch (event.what) {
      case "record":
        this.#gate.append(event.record);
        if (!this.#gate.fold.turn) this.#gate.snapshotIfDue();
        break;
      case "unpacked":
        this.#finishUnpacking(event.key, event.data, event.error);
        break;
      case "busy":
        this.busy = event.busy;
        this.#unsaved = event.unsaved;
        break;
      case "saved":
        if (this.#saving === "asked") this.#saving = "done";
        break;
      case "connection":
        this.#connect(event.ticket, event.record);
        break;
    }
  }

  #finishUnpacking(key: TaskKey, data: Uint8Array | undefined, error: TaskError | undefined): void {
    const task = this.#gate.fold.inbox.get(key);
    if (!task || this.#unpacking !== key) return;
    this.#unpacking = undefined;
    const { restore } = task;
    if (data && restore) {
      this.#gate.append({ type: "restored", data, position: restore.position, from: restore.from });
      this.#emit({ type: "restored" });
    } else if (data) this.#gate.append({ type: "filed", data });
    this.#unpacked = key;
    if (!error && !task.upload) return;
    this.#tasks.end(key, error ? { error } : { data: NO_INPUT });
    this.#gate.snapshotIfDue();
  }

  #connect(ticket: number, record: Egressed): void {
    const { turnEffects } = this.#limits;
    const excess = ++this.#connections - turnEffects;
    let refusal: string | undefined;
    if (excess > 0) refusal = overLimit("the number of connections since the turn began", "turnEffects", turnEffects);
    else if (mayChangeWorld(record) && this.#gate.fold.turn?.hasUnknownCommand) refusal = UNRESOLVED;
    // A loop of refused connections must not fill the journal.
    if (excess <= 1) this.#gate.append({ ...record, refusal: record.refusal ?? refusal });
    this.#gate.hold(() => this.#emit({ type: "connect", ticket, refusal }));
  }
}
