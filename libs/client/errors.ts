import type { TaskBody } from "../protocol/api.ts";

interface Details {
  status?: number;
  retryAfterMs?: number;
  cause?: unknown;
}

/** A request was refused, or the client gave up on it. */
export class RequestError extends Error {
  override name = "RequestError";
  /** The API's error code, or `unreachable` when no answer came, or `unexpected_response` when it was not the API's. */
  readonly code: string;
  /** Of the HTTP response, if there was one. */
  readonly status: number | undefined;
  /** How long the server asked us to wait. */
  readonly retryAfterMs: number | undefined;
  /** The task may have been accepted all the same. Sending it again under this key cannot run it twice. */
  idempotencyKey: string | undefined;

  constructor(code: string, message: string, { status, retryAfterMs, ...options }: Details = {}) {
    super(message, options);
    this.code = code;
    this.status = status;
    this.retryAfterMs = retryAfterMs;
  }
}

/** A task ran and failed. */
export class TaskFailedError extends Error {
  override name = "TaskFailedError";
  readonly task: TaskBody;

  constructor(task: TaskBody) {
    super(`task ${task.task_id} failed (${task.error?.code}): ${task.error?.message}`);
    this.task = task;
  }
}
