import type { Refusal } from "../protocol/errors.ts";
import type { Dispatch, Task, Verdict } from "../protocol/fleet.ts";
import { type Limits, overLimit } from "../protocol/limits.ts";
import type { FoundTask } from "../protocol/store.ts";
import type { TaskKey } from "../protocol/task-key.ts";
import type { Gate } from "./gate.ts";
import type { Caller, Emit } from "./messages.ts";
import { identityOf, type LiveTask, statusOf, type Tasks } from "./tasks.ts";

export const STORE_FULL: Refusal = {
  code: "store_full",
  message: "Redis is past its memory watermark (redisWatermark)",
};
export const TASK_DELETED: Refusal = { code: "task_deleted", message: "this task was deleted with its session" };
const CONFLICT: Refusal = {
  code: "idempotency_conflict",
  message: "this idempotency key was already used with another input",
};

interface Case {
  dispatch: Dispatch;
  caller: Caller | undefined;
  /** Taken before the look-up, during which these tasks may end and be forgotten. */
  live: (LiveTask | undefined)[];
  /** Set while the store is being asked. */
  lookUp: { query: number; keys: TaskKey[] } | undefined;
  /** Set once decided. A live task stands for its status at the moment of the answer. */
  decisions: (LiveTask | Verdict)[] | undefined;
}

/** Takes dispatched tasks into the inbox: in order, each once, and only after telling it from a repeat. */
export class Admission {
  readonly #gate: Gate;
  readonly #tasks: Tasks;
  readonly #limits: Limits;
  readonly #emit: Emit;
  /** A scheduler has one dispatch in flight for a session, so only the latest matters. */
  #latest: Case | undefined;
  readonly #answerable: Case[] = [];
  #queries = 0;

  constructor(gate: Gate, tasks: Tasks, limits: Limits, emit: Emit) {
    this.#gate = gate;
    this.#tasks = tasks;
    this.#limits = limits;
    this.#emit = emit;
  }

  get deciding(): boolean {
    return this.#latest?.lookUp !== undefined;
  }

  dispatch(dispatch: Dispatch, caller: Caller, allNew: boolean): void {
    const latest = this.#latest;
    const order = latest ? dispatch.lease - latest.dispatch.lease || dispatch.id - latest.dispatch.id : 1;
    if (order < 0) {
      this.#emit({ type: "answer", caller, answer: { retry: true } });
      return;
    }
    const waiting = latest?.caller;
    if (waiting) this.#emit({ type: "answer", caller: waiting, answer: { retry: true } });
    if (latest && order === 0) {
      // Deciding again could accept a task whose refusal is already on its way to the sender.
      latest.caller = caller;
      if (!waiting) this.#answerWhenDurable(latest, true);
      return;
    }
    if (latest) latest.caller = undefined;

    const live = dispatch.tasks.map(({ key }) => this.#tasks.get(key));
    const current: Case = { dispatch, caller, live, lookUp: undefined, decisions: undefined };
    this.#latest = current;
    const keys = allNew ? [] : dispatch.tasks.map(({ key }) => key).filter((key) => this.#tasks.mayHaveEnded(key));
    if (keys.length === 0) {
      this.#decide(current, undefined);
      return;
    }
    current.lookUp = { query: ++this.#queries, keys };
    this.#emit({ type: "look-up", ...current.lookUp });
  }

  lookedUp(query: number, found: FoundTask[]): void {
    const current = this.#latest;
    if (current?.lookUp?.query !== query) return;
    const known = new Map(current.lookUp.keys.map((key, index) => [key, found[index] ?? null]));
    current.lookUp = undefined;
    this.#decide(current, known);
  }

  #decide(current: Case, known: Map<TaskKey, FoundTask> | undefined): void {
    const { tasks, full } = current.dispatch;
    current.decisions = tasks.map((task, index) =>
      this.#admit(task, current.live[index] ?? this.#tasks.get(task.key), known?.get(task.key), full === true),
    );
    // Only the order of the dispatch is needed from here on; its inputs can go.
    current.dispatch = { ...current.dispatch, tasks: [] };
    current.live = [];
    // Those who wait for the result gain nothing from an early receipt, so it may share the result's sync.
    this.#answerWhenDurable(current, tasks.length !== 1 || !tasks[0]?.waiter || this.#gate.fold.inbox.size !== 1);
  }

  #admit(task: Task, live: LiveTask | undefined, found: FoundTask | undefined, full: boolean): LiveTask | Verdict {
    const { waiter } = task;
    if (found === "deleted") return TASK_DELETED;
    if (found) {
      if (found.inputHash !== task.inputHash) return CONFLICT;
      if (waiter && found.type === "ended") this.#gate.hold(() => this.#emit({ type: "result", waiter, ended: found }));
      return { status: statusOf(found), trace: found.trace };
    }
    if (live && live.identity.inputHash !== task.inputHash) return CONFLICT;
    const refusal = live ? undefined : full ? STORE_FULL : this.#inboxRefusal();
    if (refusal) return refusal;
    const admitted = live ?? this.#tasks.accept({ type: "accepted", ...identityOf(task), input: task.input });
    if (waiter) this.#tasks.addWaiter(admitted, waiter);
    return admitted;
  }

  #inboxRefusal(): Refusal | undefined {
    const { inbox, inboxBytes, inboxBlobBytes } = this.#gate.fold;
    const bytes = inboxBytes + inboxBlobBytes;
    const name =
      inbox.size >= this.#limits.inboxTasks ? "inboxTasks" : bytes >= this.#limits.inboxBytes && "inboxBytes";
    return name
      ? { code: "inbox_full", message: overLimit("the session's inbox", name, this.#limits[name]) }
      : undefined;
  }

  #answerWhenDurable(current: Case, urgent: boolean): void {
    this.#gate.hold(() => this.#answerable.push(current), urgent);
  }

  /** Called after a commit has released all it held, so that each status is as late as that commit. */
  answer(): void {
    for (const current of this.#answerable.splice(0)) {
      const { caller, decisions = [] } = current;
      if (!caller) continue;
      const verdicts = decisions.map((it) => ("identity" in it ? { status: it.status, trace: it.identity.trace } : it));
      current.caller = undefined;
      current.decisions = verdicts;
      this.#emit({ type: "answer", caller, answer: { verdicts } });
    }
  }

  /** The lock is gone: whoever still waits must ask again. */
  close(): void {
    const caller = this.#latest?.caller;
    this.#latest = undefined;
    if (caller) this.#emit({ type: "answer", caller, answer: { retry: true } });
  }
}
