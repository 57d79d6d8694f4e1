import type { Address } from "../protocol/address.ts";
import { nextRunOf } from "../protocol/cron.ts";
import type { Limits } from "../protocol/limits.ts";
import type { Schedule } from "../protocol/records.ts";
import { digestOf, type TaskKey, taskKeyFor } from "../protocol/task-key.ts";
import { traceIdFor } from "../protocol/trace.ts";
import type { Gate } from "./gate.ts";
import type { Tasks } from "./tasks.ts";

/** Turns a session's schedules into tasks as they fall due. */
export class Schedules {
  readonly #address: Address;
  readonly #gate: Gate;
  readonly #tasks: Tasks;
  readonly #limits: Limits;
  readonly #cancel: (key: TaskKey) => void;

  constructor(address: Address, gate: Gate, tasks: Tasks, limits: Limits, cancel: (key: TaskKey) => void) {
    this.#address = address;
    this.#gate = gate;
    this.#tasks = tasks;
    this.#limits = limits;
    this.#cancel = cancel;
  }

  get nextDue(): number {
    let next = Number.POSITIVE_INFINITY;
    for (const { at } of this.#gate.fold.schedules.values()) next = Math.min(next, at);
    return next;
  }

  /** `isDeclared` says whether the agent's current version still has a cron of this name for this session. */
  fire(now: number, isDeclared: (name: string) => boolean): void {
    const due = [...this.#gate.fold.schedules.values()].filter(({ at }) => at <= now).sort((a, b) => a.at - b.at);
    for (const schedule of due) {
      if (schedule.declared && !isDeclared(schedule.name))
        this.#gate.append({ type: "rescheduled", name: schedule.name });
      else this.#run(schedule, now);
    }
    if (due.length > 0) this.#gate.hurry();
  }

  #run({ name, cron, data }: Schedule, now: number): void {
    const { inbox, position } = this.#gate.fold;
    // From now, so that the runs which an outage missed become one.
    const next = cron && nextRunOf(cron, now);
    const unfinished = cron ? [...inbox.values()].filter(({ schedule }) => schedule?.name === name) : [];
    const overlap = unfinished.length > 0 ? cron?.overlap : undefined;
    if (overlap === "skip" || (cron && inbox.size >= this.#limits.inboxTasks)) {
      this.#gate.append({ type: "rescheduled", name, next });
      return;
    }
    if (overlap === "interrupt") for (const { key } of unfinished) this.#cancel(key);
    const key = taskKeyFor(this.#address, `schedule ${position}`);
    const trace = traceIdFor(key);
    this.#tasks.accept({
      type: "accepted",
      key,
      trace,
      inputHash: digestOf(data),
      input: data,
      schedule: { name, next },
    });
  }
}
