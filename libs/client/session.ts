import type { BusyPolicy, SessionBody, SessionEvent, SessionSummary, TaskBody } from "../protocol/api.ts";
import type { StateOf } from "../sdk/agent.ts";
import { type ChangeOptions, changeBetweenTurns } from "./change.ts";
import { type EventOptions, followEvents } from "./events.ts";
import { Files } from "./files.ts";
import { assertHeaderText, newIdempotencyKey } from "./idempotency-key.ts";
import { segment } from "./paths.ts";
import { Sender } from "./sender.ts";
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
export class Session<Agent = unknown> extends Sender<Agent> {
  readonly files: Files;
  readonly #transport: Transport;
  readonly #path: string;

  constructor(transport: Transport, path: string) {
    super(transport, `${path}/tasks`);
    this.#transport = transport;
    this.#path = path;
    this.files = new Files(transport, `${path}/files`);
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
}
