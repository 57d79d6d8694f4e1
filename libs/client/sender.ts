import type { TaskBody } from "../protocol/api.ts";
import { hasEnded } from "../protocol/task-status.ts";
import type { InputOf, OutputOf } from "../sdk/agent.ts";
import { RequestError, TaskFailedError } from "./errors.ts";
import { assertHeaderText, newIdempotencyKey } from "./idempotency-key.ts";
import { taskPath } from "./paths.ts";
import type { SendOptions } from "./session.ts";
import { type Transport, WAIT_MS } from "./transport.ts";

/** Sends tasks to one session, or to one skill. */
export class Sender<Agent = unknown> {
  readonly #transport: Transport;
  readonly #path: string;
  readonly #fields: object;

  /** `fields` go into each task's body. */
  constructor(transport: Transport, path: string, fields: object = {}) {
    this.#transport = transport;
    this.#path = path;
    this.#fields = fields;
  }

  /** Resolves once the task is accepted, and so will run whatever fails. */
  send(input: InputOf<Agent>, options: SendOptions = {}): Promise<TaskBody<OutputOf<Agent>>> {
    return this.#submit(input, options, 0);
  }

  /** Sends a task and waits for its end, however long that takes. Gives the task, however it ended. */
  sendAndWait(input: InputOf<Agent>, options: SendOptions = {}): Promise<TaskBody<OutputOf<Agent>>> {
    return this.#submit(input, options, WAIT_MS);
  }

  /** Sends a task and waits for its output, however long that takes. Throws `TaskFailedError` if it fails or is cancelled. */
  async run(input: InputOf<Agent>, options?: SendOptions): Promise<OutputOf<Agent>> {
    const task = await this.sendAndWait(input, options);
    if (task.status !== "completed") throw new TaskFailedError(task);
    return task.output as OutputOf<Agent>;
  }

  async #submit(input: unknown, options: SendOptions, waitMs: number): Promise<TaskBody<OutputOf<Agent>>> {
    type Task = TaskBody<OutputOf<Agent>>;
    const { idempotencyKey = newIdempotencyKey(), signal } = options;
    assertHeaderText("an idempotency key", idempotencyKey);
    const call = {
      method: "POST",
      body: JSON.stringify({ ...this.#fields, input, busy: options.busy }),
      idempotencyKey,
      waitMs,
      signal,
    } as const;
    try {
      let task = await this.#transport.request<Task>(this.#path, call);
      while (waitMs > 0 && !hasEnded(task))
        task = await this.#transport.request<Task>(taskPath(task.task_id), { waitMs, signal });
      return task;
    } catch (error) {
      if (error instanceof RequestError) error.idempotencyKey = idempotencyKey;
      throw error;
    }
  }
}
