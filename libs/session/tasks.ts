import { type Address, resolvePeer } from "../protocol/address.ts";
import type { TaskStatus } from "../protocol/api.ts";
import type { Waiter } from "../protocol/fleet.ts";
import type {
  Accepted,
  CallSite,
  Ended,
  Paused,
  Resumed,
  Signalled,
  Started,
  TaskIdentity,
  TaskRecord,
} from "../protocol/records.ts";
import { stampOf, type TaskKey } from "../protocol/task-key.ts";
import type { Gate } from "./gate.ts";
import type { Emit } from "./messages.ts";

/** Waiters past this many find the result in the journal themselves. */
const MAX_WAITERS = 16;

/** The name of the error of a task that is cancelled to break a cycle of calls. */
export const CYCLE_ERROR = "CallCycleError";

export type Outcome = Pick<Ended, "data" | "error" | "stateVersion">;
type Step = Pick<Started, "type" | "version"> | Pick<Paused, "type" | "ranMs"> | Pick<Resumed, "type">;

export interface LiveTask {
  identity: TaskIdentity;
  /** Of its latest durable record. */
  status: TaskStatus;
  ended: Ended | undefined;
  waiters: Waiter[];
}

const STATUSES = {
  accepted: "queued",
  started: "running",
  resumed: "running",
  paused: "waiting",
  signalled: "completed",
} as const;

export function statusOf(record: TaskRecord): TaskStatus {
  if (record.type !== "ended") return STATUSES[record.type];
  return !record.error ? "completed" : record.error.code === "cancelled" ? "cancelled" : "failed";
}

export const identityOf = ({ key, trace, inputHash, json }: TaskIdentity): TaskIdentity => ({
  key,
  trace,
  inputHash,
  json,
});

/** The tasks whose end is not durable yet. The store knows all the others. */
export class Tasks {
  readonly #address: Address;
  readonly #gate: Gate;
  readonly #emit: Emit;
  readonly #live = new Map<TaskKey, LiveTask>();
  /** No task that has left `#live` has a later stamp. */
  #horizon: number;

  constructor(address: Address, gate: Gate, newestStamp: number, emit: Emit) {
    this.#address = address;
    this.#gate = gate;
    this.#emit = emit;
    this.#horizon = newestStamp;
    let status: TaskStatus = !gate.fold.turn ? "queued" : gate.fold.turn.paused ? "waiting" : "running";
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

  accept(record: Accepted): LiveTask {
    this.#gate.append(record);
    return this.#track(record);
  }

  /** A signal is told from its repeats as a task is, and is done with once it is durable. */
  acceptSignal(record: Signalled): LiveTask {
    const task = this.#track(identityOf(record));
    this.#gate.append(record);
    this.#gate.hold(() => this.#forget(task, "completed"));
    return task;
  }

  /** Ends a task that has not arrived, so that it never runs. */
  forestall(identity: TaskIdentity, outcome: Outcome, caller: CallSite | undefined): LiveTask {
    const task = this.#track(identity);
    this.end(identity.key, outcome, caller);
    return task;
  }

  addWaiter(task: LiveTask, waiter: Waiter): void {
    const { ended } = task;
    if (ended) this.#gate.hold(() => this.#emit({ type: "result", waiter, ended }));
    else if (task.waiters.length < MAX_WAITERS) task.waiters.push(waiter);
  }

  start(key: TaskKey, version: string): void {
    this.#advance(key, { type: "started", version });
  }

  pause(ranMs: number): void {
    const { turn } = this.#gate.fold;
    if (!turn || turn.paused) return;
    this.#advance(turn.key, { type: "paused", ranMs });
    this.#gate.hurry();
  }

  resume(): void {
    const { turn } = this.#gate.fold;
    if (turn?.paused) this.#advance(turn.key, { type: "resumed" });
  }

  end(key: TaskKey, outcome: Outcome, caller = this.#gate.fold.inbox.get(key)?.caller): void {
    const { turn } = this.#gate.fold;
    const task = this.#live.get(key) as LiveTask;
    const ended: Ended = {
      type: "ended",
      ...identityOf(task.identity),
      ...outcome,
      usage: turn?.key === key ? turn.usage : undefined,
      awaited: task.waiters.length > 0 || undefined,
    };
    task.ended = ended;
    this.#gate.append(ended);
    if (caller) {
      const { data, error } = outcome;
      const purpose = {
        kind: "answer",
        effect: caller.effect,
        error: error && { code: error.name === CYCLE_ERROR ? "call_cycle" : error.code, message: error.message },
      } as const;
      const to = resolvePeer(this.#address, caller.peer);
      this.#gate.append({ type: "posted", to, key: caller.key, trace: ended.trace, purpose, data });
    }
    this.#gate.hold(() => {
      this.#forget(task, statusOf(ended));
      for (const waiter of task.waiters) this.#emit({ type: "result", waiter, ended });
    });
  }

  #track(identity: TaskIdentity): LiveTask {
    const task: LiveTask = { identity, status: "queued", ended: undefined, waiters: [] };
    this.#live.set(identity.key, task);
    return task;
  }

  #advance(key: TaskKey, step: Step): void {
    const task = this.#live.get(key) as LiveTask;
    this.#gate.append({ ...step, ...identityOf(task.identity) });
    this.#gate.hold(() => {
      task.status = STATUSES[step.type];
    }, false);
  }

  #forget(task: LiveTask, status: TaskStatus): void {
    task.status = status;
    this.#live.delete(task.identity.key);
    this.#horizon = Math.max(this.#horizon, stampOf(task.identity.key));
  }
}
