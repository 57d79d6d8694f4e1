import type { TaskError } from "../protocol/api.ts";
import type { Refusal } from "../protocol/errors.ts";
import { isExpiry } from "../protocol/expiry.ts";
import type { Task, Verdict } from "../protocol/fleet.ts";
import { overLimit } from "../protocol/limits.ts";
import type { Purpose } from "../protocol/records.ts";
import { WORKER_GONE } from "../protocol/routing.ts";
import type { FoundTask } from "../protocol/store.ts";
import type { TaskKey } from "../protocol/task-key.ts";
import { CYCLE_ERROR, identityOf, type LiveTask, statusOf } from "./tasks.ts";
import type { TurnOptions } from "./turn.ts";
import { NEXT_TASK } from "./wait-fold.ts";

export const STORE_FULL: Refusal = {
  code: "store_full",
  message: "Redis is past its memory watermark (redisWatermark)",
};
export const TASK_DELETED: Refusal = { code: "task_deleted", message: "this task was deleted with its session" };
export const ALREADY_EXISTS: Refusal = { code: "already_exists", message: "a session with this id exists already" };
const CONFLICT: Refusal = {
  code: "idempotency_conflict",
  message: "this idempotency key was already used with another input",
};
const BUSY: Refusal = {
  code: "session_busy",
  message: "the session has unfinished tasks, and this one's busy policy is reject",
};

export const cancellation = (message: string): TaskError => ({ code: "cancelled", name: "CancelledError", message });
const CANCELLED = cancellation("the task was cancelled");
const INTERRUPTED = cancellation("the task was interrupted by a later one");

const cycleError = (cycle: string): TaskError => ({
  ...cancellation(`these sessions are waiting for each other: ${cycle}`),
  name: CYCLE_ERROR,
});

const PLAIN_TASK: Purpose = { kind: "task" };

/** Whether the fate of the message's key decides what it does. The others do no harm when they come twice. */
export const isKeyed = ({ purpose = PLAIN_TASK }: Task): boolean =>
  purpose.kind === "task" || purpose.kind === "upload" || purpose.kind === "signal" || purpose.kind === "cancel";

/** Whether the message is of any use to a session that does not exist. */
export const makesSession = ({ purpose, key }: Task): boolean =>
  purpose?.kind !== "answer" && purpose?.kind !== "probe" && !isExpiry(key);

export interface InboxOptions extends TurnOptions {
  /** Above 0 once a session with this id has been deleted. */
  origin: number;
  cancel(key: TaskKey, error: TaskError): void;
}

/** What each message to a session does. Large inputs of all but tasks have been loaded before they get here. */
export class Inbox {
  readonly #parts: InboxOptions;

  constructor(parts: InboxOptions) {
    this.#parts = parts;
  }

  /** `live` and `found` are what the session and the store know under the message's key. */
  take(task: Task, live: LiveTask | undefined, found: FoundTask | undefined, full: boolean): LiveTask | Verdict {
    const { gate, tasks, emit, cancel } = this.#parts;
    const { purpose = PLAIN_TASK, waiter } = task;
    if (!isKeyed(task)) return this.#note(task, purpose);
    if (found === "deleted") return TASK_DELETED;
    const known = found ?? live?.identity;
    if (known && purpose.kind !== "cancel" && known.inputHash !== task.inputHash) return CONFLICT;
    if (found) {
      if (waiter && found.type === "ended") gate.hold(() => emit({ type: "result", waiter, ended: found }));
      return { status: statusOf(found), trace: found.trace };
    }
    if (live && purpose.kind === "cancel") cancel(task.key, purpose.cycle ? cycleError(purpose.cycle) : CANCELLED);
    const admitted = live ?? this.#admit(task, purpose, full);
    if (waiter && "identity" in admitted) tasks.addWaiter(admitted, waiter);
    return admitted;
  }

  #admit(task: Task, purpose: Purpose, full: boolean): LiveTask | Refusal {
    const { gate, tasks, waits, calls, cancel } = this.#parts;
    const { inbox, signals } = gate.fold;
    // A caller's cancel can overtake its call.
    if (purpose.kind === "cancel") return tasks.forestall(identityOf(task), { error: CANCELLED }, purpose.caller);
    if (purpose.kind === "signal") {
      const { name, sender } = purpose;
      // A turn that is waiting for it can finish, which frees room.
      const refusal = gate.fold.turn?.waits.listeners.has(name) ? undefined : this.#refusal(signals.size, full);
      if (refusal) return refusal;
      const signal = tasks.acceptSignal({
        type: "signalled",
        ...identityOf(task),
        name,
        sender,
        data: task.input as Uint8Array,
      });
      waits.match(name);
      return signal;
    }
    const { busy, caller, files, forWorker } = purpose as Extract<Purpose, { kind: "task" }>;
    const restore = purpose.kind === "upload" ? purpose.restore : undefined;
    // Anybody may have taken over a deleted worker's id.
    if (forWorker && this.#parts.origin > 0) return WORKER_GONE;
    if (restore?.from !== undefined && gate.fold.exists) return ALREADY_EXISTS;
    const refusal =
      busy === "reject" && inbox.size > 0 ? BUSY : this.#refusal(busy === "interrupt" ? 0 : inbox.size, full);
    if (refusal) return refusal;
    // The newest first, so that the queued ones are gone before the turn's end could start one.
    if (busy === "interrupt")
      for (const { key, upload } of [...inbox.values()].reverse()) if (!upload) cancel(key, INTERRUPTED);
    const upload = purpose.kind === "upload" || undefined;
    const admitted = tasks.accept({
      type: "accepted",
      ...identityOf(task),
      input: task.input,
      caller,
      files,
      upload,
      restore,
    });
    waits.match(NEXT_TASK);
    if (caller) calls.probe(task.key, { kind: "probe", origin: caller, path: [] });
    return admitted;
  }

  #note({ key, trace, input }: Task, purpose: Purpose): Verdict {
    const { gate, calls, limits } = this.#parts;
    const data = input as Uint8Array;
    if (purpose.kind === "answer") calls.answered(key, purpose.effect, data, purpose.error);
    else if (purpose.kind === "probe") calls.probe(key, purpose);
    else if (purpose.kind === "schedule") {
      const { name, cron } = purpose;
      const { schedules } = gate.fold;
      const old = schedules.get(name);
      if (!old && schedules.size >= limits.schedules) {
        return { code: "limit_exceeded", message: overLimit("the number of schedules", "schedules", limits.schedules) };
      }
      // A deploy that leaves the times alone must not skip a run that is just due.
      const at = old?.cron?.expression === cron.expression && old.cron.timezone === cron.timezone ? old.at : purpose.at;
      gate.append({ type: "scheduled", scope: "", name, at, cron, declared: true, data });
    }
    return { status: "completed", trace };
  }

  #refusal(count: number, full: boolean): Refusal | undefined {
    const { gate, limits } = this.#parts;
    if (full) return STORE_FULL;
    const name =
      count >= limits.inboxTasks ? "inboxTasks" : gate.fold.backlogBytes >= limits.inboxBytes && "inboxBytes";
    return name ? { code: "inbox_full", message: overLimit("the session's inbox", name, limits[name]) } : undefined;
  }
}
