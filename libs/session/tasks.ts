import type { TaskStatus } from "../protocol/api.ts";
import type { Waiter } from "../protocol/fleet.ts";
import type { Ended, TaskIdentity, TaskRecord } from "../protocol/records.ts";
import { stampOf, type TaskKey } from "../protocol/task-key.ts";
import type { Gate } from "./gate.ts";
import type { Emit } from "./messages.ts";

/** Waiters past this many find the result in the journal themselves. */
const MAX_WAITERS = 16;

export interface LiveTask {
  identity: TaskIdentity;
  /** Of its latest durable record. */
  status: TaskStatus;
  ended: Ended | undefined;
  waiters: Waiter[];
}

export function statusOf(record: TaskRecord): TaskStatus {
  if (record.type === "ended") return record.error ? "failed" : "completed";
  return record.type === "started" ? "running" : "queued";
}

export const identityOf = ({ key, trace, inputHash, json }: TaskIdentity): TaskIdentity => ({
  key,
  trace,
  inputHash,
  json,
});

/** The tasks whose end is not durable yet. The store knows all the others. */
export class Tasks {
  readonly #gate: Gate;
  readonly #emit: Emit;
  readonly #live = new Map<TaskKey, LiveTask>();
  /** No task that has left `#live` has a later stamp. */
  #horizon: number;

  constructor(gate: Gate, newestStamp: number, emit: Emit) {
    this.#gate = gate;
    this.#emit = emit;
    this.#horizon = newestStamp;
    let status: TaskStatus = gate.fold.turn ? "running" : "queued";
    for (const task of gate.fold.inbox.values()) {
      this.#live.set(task.key, { identity: task, status, ended: undefined, waiters: [] });
      status = "queued";
    }
  }

  get(key: TaskKey): LiveTask | undefined {
    return this.#live.get(key);
  }

  mayHaveEnded(key: TaskKey): boolean {
    return !this.#live.has(key) && stampOf(key) <= this.#horizon;
  }

  accept(record: Extract<TaskRecord, { type: "accepted" }>): LiveTask {
    const task: LiveTask = { identity: record, status: "queued", ended: undefined, waiters: [] };
    this.#live.set(record.key, task);
    this.#gate.append(record);
    return task;
  }

  addWaiter(task: LiveTask, waiter: Waiter): void {
    const { ended } = task;
    if (ended) this.#gate.hold(() => this.#emit({ type: "result", waiter, ended }));
    else if (task.waiters.length < MAX_WAITERS) task.waiters.push(waiter);
  }

  start(key: TaskKey, version: string): void {
    const task = this.#live.get(key) as LiveTask;
    this.#gate.append({ type: "started", ...identityOf(task.identity), version });
    this.#gate.hold(() => {
      task.status = "running";
    }, false);
  }

  end(key: TaskKey, outcome: Pick<Ended, "data" | "error">): void {
    const task = this.#live.get(key) as LiveTask;
    const ended: Ended = { type: "ended", ...identityOf(task.identity), ...outcome };
    task.ended = ended;
    this.#gate.append(ended);
    this.#gate.hold(() => {
      task.status = statusOf(ended);
      this.#live.delete(key);
      this.#horizon = Math.max(this.#horizon, stampOf(key));
      for (const waiter of task.waiters) this.#emit({ type: "result", waiter, ended });
    });
  }
}
