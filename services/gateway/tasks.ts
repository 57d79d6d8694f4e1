import { isUnavailable, retrying, within } from "../../libs/bus/retry.ts";
import { needsBlob, putBlob } from "../../libs/journal/blobs.ts";
import { latestRecordOf } from "../../libs/journal/packing.ts";
import { type SkillTask, sendBySkill } from "../../libs/journal/routed.ts";
import type { Submission } from "../../libs/journal/submissions.ts";
import { type Address, agentPathOf, checkAddress } from "../../libs/protocol/address.ts";
import { DormouseError, errorOf } from "../../libs/protocol/errors.ts";
import { NO_INPUT } from "../../libs/protocol/payload.ts";
import type { Purpose, TaskRecord } from "../../libs/protocol/records.ts";
import { ROUTING_SUBJECT, type RoutingApi } from "../../libs/protocol/routing.ts";
import { freshTaskKey, splitTaskId, type TaskKey, taskKeyFor } from "../../libs/protocol/task-key.ts";
import { traceIdFrom } from "../../libs/protocol/trace.ts";
import { TASK_DELETED } from "../../libs/session/inbox.ts";
import { receiptOf } from "../../libs/session/public.ts";
import { encodeInput } from "../../libs/state/input.ts";
import { follow } from "./follow.ts";
import type { Gateway } from "./gateway.ts";
import { renderTask } from "./render.ts";

/** A cancel is only reported as done once the work has stopped. */
export const CANCEL_WAIT_MS = 30_000;
const ROUTING_PATIENCE_MS = 5000;

export { idempotencyKey, taskInput } from "../../libs/protocol/schemas.ts";

export interface TaskName {
  address: Address;
  key: TaskKey;
}

/** How long a caller waits for a task's end. */
export interface Wait {
  milliseconds: number;
  /** Gives a signal that aborts after this long, or when the caller has gone. */
  signal(milliseconds: number): AbortSignal;
}

export interface Sending {
  address: Address;
  input: unknown;
  purpose?: Purpose;
  idempotencyKey: string | undefined;
  traceparent: string | undefined;
}

export interface TaskReply extends TaskName {
  ended: boolean;
  /** Gives a `TaskBody`. A large output is only loaded by this. */
  render(): string | Promise<string>;
}

const noSuchTask = (): DormouseError => new DormouseError("not_found", "there is no task with this id");

/** What callers do with tasks, whichever protocol they speak. */
export class Tasks {
  readonly #gateway: Gateway;
  readonly #routing: RoutingApi;

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
    const routing = gateway.calls.to<RoutingApi>(ROUTING_SUBJECT, "state-store");
    this.#routing = retrying(routing, () => within(ROUTING_PATIENCE_MS));
  }

  locate(tenant: string, taskId: string): TaskName {
    const task = splitTaskId(tenant, taskId);
    try {
      checkAddress(task?.address ?? "", this.#gateway.config.limits);
    } catch {
      throw noSuchTask();
    }
    return task as TaskName;
  }

  /** Sends a task or a signal. Resolves once the journal has it, and then for as long as `wait` allows, once it has ended. */
  async send({ address, input, purpose, idempotencyKey, traceparent }: Sending, wait?: Wait): Promise<TaskReply> {
    const { config, agents, store } = this.#gateway;
    const key = idempotencyKey === undefined ? freshTaskKey() : taskKeyFor(address, idempotencyKey);
    const encoded = encodeInput(input, config.limits);
    if (!agents.peek(agentPathOf(address))) await agents.get(agentPathOf(address));
    const payload = needsBlob(encoded) ? await putBlob(store, address, encoded) : encoded;
    return this.#submit({ address, key, trace: traceIdFrom(traceparent), input: payload, purpose }, wait);
  }

  /** The same for a task that names a skill. */
  sendBySkill(task: SkillTask, wait?: Wait): Promise<TaskReply> {
    const { config, store } = this.#gateway;
    return sendBySkill({ routing: this.#routing, store, limits: config.limits }, task, {
      submit: (submission) => this.#submit(submission, wait),
      found: (address, record) => this.#reply({ address, key: record.key }, record),
    });
  }

  async get(task: TaskName, wait: Wait): Promise<TaskReply> {
    return this.#reply(task, await this.#await(task, wait, wait.milliseconds));
  }

  /** A task that has already ended stays as it is. */
  async cancel(task: TaskName, wait: Wait): Promise<TaskReply> {
    const record = await this.#lookUp(task);
    if (record.type === "ended") return this.#reply(task, record);
    return this.#submit({ ...task, trace: record.trace, input: NO_INPUT, purpose: { kind: "cancel" } }, wait);
  }

  async #submit(submission: Omit<Submission, "waitMs">, wait: Wait | undefined): Promise<TaskReply> {
    const startedAt = performance.now();
    const { address, key } = submission;
    const waitMs = wait?.milliseconds ?? 0;
    const { receipt, ended } = await this.#gateway.submissions.submit({ ...submission, waitMs });
    let record: TaskRecord | undefined = ended;
    if (!record && wait && waitMs > 0) {
      // The task is kept whatever happens to the wait, and the caller must hear that.
      record = await this.#await(submission, wait, waitMs - (performance.now() - startedAt)).catch((error) =>
        receipt && isUnavailable(error) ? undefined : Promise.reject(error),
      );
    }
    if (record) return this.#reply(submission, record);
    const { trace, status } = receipt as NonNullable<typeof receipt>;
    return { address, key, ended: false, render: () => JSON.stringify(receiptOf(address, key, trace, status)) };
  }

  #reply({ address, key }: TaskName, record: TaskRecord): TaskReply {
    return {
      address,
      key,
      ended: record.type === "ended",
      render: () => renderTask(this.#gateway.store, address, record),
    };
  }

  async #lookUp({ address, key }: TaskName): Promise<TaskRecord> {
    const [found] = await this.#gateway.store.lookUp({ address, keys: [key] });
    if (found === "deleted") throw errorOf(TASK_DELETED);
    if (found && found.type !== "signalled") return found;
    throw noSuchTask();
  }

  /** The task's latest record, once it has ended or the time is over. */
  async #await(task: TaskName, wait: Wait, milliseconds: number): Promise<TaskRecord> {
    if (milliseconds <= 0) return this.#lookUp(task);
    const { address, key } = task;
    const signal = wait.signal(milliseconds);
    // In this order, an end that the look-up misses lies past the head.
    const head = (await this.#gateway.store.describe({ address }))?.head ?? 0;
    let record = await this.#lookUp(task);
    if (record.type === "ended") return record;
    for await (const entry of follow(this.#gateway, address, head, signal)) {
      record = latestRecordOf(entry, key) ?? record;
      if (record.type === "ended") break;
    }
    return record;
  }
}
