import type { TaskBody } from "../protocol/api.ts";
import { hasEnded } from "../protocol/task-status.ts";
import { refusalOfUpload } from "../transfer/upload.ts";
import { RequestError } from "./errors.ts";
import { assertHeaderText, newIdempotencyKey } from "./idempotency-key.ts";
import { taskPath } from "./paths.ts";
import { type Call, type CallOptions, type Transport, WAIT_MS } from "./transport.ts";

export interface ChangeOptions extends CallOptions {
  /** Sending the same key again changes nothing more. Default: a new one. */
  idempotencyKey?: string;
}

/** For a route whose change queues between a session's turns. Resolves once it is made, however long that takes. */
export async function changeBetweenTurns(
  transport: Transport,
  path: string,
  call: Call,
  { idempotencyKey = newIdempotencyKey(), signal }: ChangeOptions,
): Promise<TaskBody> {
  assertHeaderText("an idempotency key", idempotencyKey);
  const waiting = { waitMs: WAIT_MS, signal };
  try {
    let task = await transport.request<TaskBody>(path, { ...call, ...waiting, idempotencyKey });
    while (!hasEnded(task)) task = await transport.request<TaskBody>(taskPath(task.task_id), waiting);
    if (!task.error) return task;
    const { code, message } = refusalOfUpload(task.error);
    throw new RequestError(code, message);
  } catch (error) {
    if (error instanceof RequestError) error.idempotencyKey = idempotencyKey;
    throw error;
  }
}
