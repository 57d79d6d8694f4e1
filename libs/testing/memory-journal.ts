import { isTaskRecord, type JournalRecord, type TaskRecord } from "../protocol/records.ts";
import type { TaskKey } from "../protocol/task-key.ts";
import { Fold } from "../session/fold.ts";
import { StoredState } from "../state/stored-state.ts";

export interface TimedRecord {
  at: number;
  record: JournalRecord;
}

/** A session's records, each with the virtual time of its commit. A record's position is its index plus one. */
export class MemoryJournal {
  readonly entries: TimedRecord[] = [];
  readonly #tasks = new Map<TaskKey, TaskRecord>();

  append(entry: TimedRecord): void {
    this.entries.push(entry);
    if (isTaskRecord(entry.record)) this.#tasks.set(entry.record.key, entry.record);
  }

  /** The task's latest record. */
  lookUp(key: TaskKey): TaskRecord | undefined {
    return this.#tasks.get(key);
  }

  positionOf(type: "started" | "ended", key: TaskKey): number {
    return this.entries.findIndex(({ record }) => record.type === type && record.key === key) + 1;
  }

  /** A copy that has lost all after this position. */
  cutAt(position: number): MemoryJournal {
    const copy = new MemoryJournal();
    for (const entry of this.entries.slice(0, position)) copy.append(entry);
    return copy;
  }

  foldTo(position = this.entries.length): Fold {
    const fold = Fold.empty(0);
    for (const { record } of this.entries.slice(0, position)) fold.apply(record);
    return fold;
  }

  stateAt(position?: number): unknown {
    const { state } = this.foldTo(position);
    return state.length > 0 ? StoredState.load([...state]).checkout() : undefined;
  }
}
