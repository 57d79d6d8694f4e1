import type { BusyPolicy, SessionBody, SessionEvent, SessionSummary, TaskBody } from "../protocol/api.ts";
import { hasEnded } from "../protocol/task-status.ts";
import type { InputOf, OutputOf, StateOf } from "../sdk/agent.ts";
import { type ChangeOptions, changeBetweenTurns } from "./change.ts";
import { RequestError, TaskFailedError } from "./errors.ts";
import { type EventOptions, followEvents } from "./events.ts";
import { Files } from "./files.ts";
import { assertHeaderText, newIdempotencyKey } from "./idempotency-key.ts";
import { segment, taskPath } from "./paths.ts";
import { type CallOptions, type Transport, WAIT_MS } from "./transport.ts";

export interface SignalOptions extends CallOptions {
  /** Sending the same key again gives the same task. Default: a new one. */
  idempotencyKey?: string;
}

export interface SendOptions extends SignalOptions {
  /** Default: the agent's policy. */
  busy?: BusyPolicy;
}

/** A point in a session's past: the end or the start of a task's turn, by its id, or the latest checkpoint of a name. */
export interface Point {
  task?: string;
  beforeTask?: string;
  checkpoint?: string;
}

/** One session of one agent. Making it sends nothing: a session begins with its first task. */
export class Session<Agent = unknown> {
  readonly files: Files;
  readonly #transport: Transport;
  readonly #path: string;

  constructor(transport: Transport, path: string) {
    this.#transport = transport;
    this.#path = path;
    this.files = new Files(transport, `${path}/files`);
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

  /** Resolves once the signal is kept, whether or not a turn is waiting for it yet. */
  async signal(name: string, data?: unknown, options: SignalOptions = {}): Promise<void> {
    const { idempotencyKey = newIdempotencyKey(), signal } = options;
    assertHeaderText("an idempotency key", idempotencyKey);
    const path = `${this.#path}/signals/${segment("a signal's name", name)}`;
    await this.#transport.request(path, { method: "POST", body: JSON.stringify({ data }), idempotencyKey, signal });
  }

  /** Its status and state. Does not wake it. */
  get({ signal }: CallOptions = {}): Promise<SessionBody<StateOf<Agent>>> {
    return this.#transport.request(this.#path, { signal });
  }

  /** Resolves once it is asleep, which is once its tasks have ended or are waiting. */
  async hibernate({ signal }: CallOptions = {}): Promise<SessionSummary> {
    for (;;) {
      const call = { method: "POST", waitMs: WAIT_MS, signal } as const;
      const summary = await this.#transport.request<SessionSummary>(`${this.#path}/hibernate`, call);
      if (summary.status !== "awake") return summary;
    }
  }

  /** Makes a new session with this one's state and files as they were at a point, or once its tasks so far have ended. Gives its id. */
  async fork({ sessionId, ...options }: Point & ChangeOptions & { sessionId?: string } = {}): Promise<string> {
    return (await this.#restore("fork", options, sessionId)).session_id;
  }

  /** Puts its state and files back as they were at a point, once its tasks so far have ended. */
  async rewind(options: Point & ChangeOptions): Promise<void> {
    await this.#restore("rewind", options);
  }

  /** Lets a faulty session be woken again. Throws `session_faulty` if it still cannot be read. */
  retry({ signal }: CallOptions = {}): Promise<SessionSummary> {
    return this.#transport.request(`${this.#path}/retry`, { method: "POST", signal });
  }

  /** Erases it. Refused with `session_busy` while it has unfinished tasks. */
  delete({ signal }: CallOptions = {}): Promise<void> {
    return this.#transport.request(this.#path, { method: "DELETE", signal });
  }

  /** Its events, past and future, each once. Leave the loop or abort the signal to stop. */
  events(options: EventOptions = {}): AsyncGenerator<SessionEvent, void> {
    return followEvents(this.#transport, `${this.#path}/events`, options);
  }

  #restore(
    route: string,
    { task, beforeTask, checkpoint, ...options }: Point & ChangeOptions,
    id?: string,
  ): Promise<TaskBody> {
    const body = JSON.stringify({ task_id: task, before_task_id: beforeTask, checkpoint, session_id: id });
    return changeBetweenTurns(this.#transport, `${this.#path}/${route}`, { method: "POST", body }, options);
  }

  async #submit(input: unknown, options: SendOptions, waitMs: number): Promise<TaskBody<OutputOf<Agent>>> {
    type Task = TaskBody<OutputOf<Agent>>;
    const { idempotencyKey = newIdempotencyKey(), signal } = options;
    assertHeaderText("an idempotency key", idempotencyKey);
    const call = {
      method: "POST",
      body: JSON.stringify({ input, busy: options.busy }),
      idempotencyKey,
      waitMs,
      signal,
    } as const;
    try {
      let task = await this.#transport.request<Task>(`${this.#path}/tasks`, call);
      while (waitMs > 0 && !hasEnded(task))
        task = await this.#transport.request<Task>(taskPath(task.task_id), { waitMs, signal });
      return task;
    } catch (error) {
      if (error instanceof RequestError) error.idempotencyKey = idempotencyKey;
      throw error;
    }
  }
}
