/** What the gateway and the client both know of uploads. */

import type { TaskError } from "../protocol/api.ts";
import type { Refusal } from "../protocol/errors.ts";

/** The time that an upload's body may take. */
export const MAX_UPLOAD_MS = 3600_000;

const CODES: Partial<Record<TaskError["code"], Refusal["code"]>> = {
  limit_exceeded: "limit_exceeded",
  cancelled: "session_busy",
  // Its session was deleted while the body was on its way.
  missing_data: "task_deleted",
};

export const refusalOfUpload = ({ code, message }: TaskError): Refusal => ({
  code: CODES[code] ?? "invalid_request",
  message,
});
