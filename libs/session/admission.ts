import type { Dispatch, Verdict } from "../protocol/fleet.ts";
import type { FoundTask } from "../protocol/store.ts";
import type { TaskKey } from "../protocol/task-key.ts";
import type { Gate } from "./gate.ts";
import { type Inbox, isKeyed } from "./inbox.ts";
import type { Caller, Emit } from "./messages.ts";
import type { LiveTask, Tasks } from "./tasks.ts";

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

/** Answers dispatches: hands their tasks to the inbox in order, and only once each can be told from a repeat. */
export class Admission {
  readonly #gate: Gate;
  readonly #tasks: Tasks;
  readonly #inbox: Inbox;
  readonly #emit: Emit;
  /** A scheduler has one dispatch in flight for a session, so only the latest matters. */
  #latest: Case | undefined;
  readonly #answerable: Case[] = [];
  #queries = 0;

  constructor(gate: Gate, tasks: Tasks, inbox: Inbox, emit: Emit) {
    this.#gate = gate;
    this.#tasks = tasks;
    this.#inbox = inbox;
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
    const keys = allNew
      ? []
      : dispatch.tasks.filter((task) => isKeyed(task) && this.#tasks.mayHaveEnded(task.key)).map(({ key }) => key);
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
      this.#inbox.take(task, current.live[index] ?? this.#tasks.get(task.key), known?.get(task.key), full === true),
    );
    // Only the order of the dispatch is needed from here on; its inputs can go.
    current.dispatch = { ...current.dispatch, tasks: [] };
    current.live = [];
    // Those who wait for the result gain nothing from an early receipt, so it may share the result's sync.
    this.#answerWhenDurable(current, tasks.length !== 1 || !tasks[0]?.waiter || this.#gate.fold.inbox.size !== 1);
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
