import { inspect } from "node:util";
import type { TaskError, TaskErrorCode } from "../protocol/api.ts";
import { MAX_NAME_LENGTH, MAX_TEXT_LENGTH } from "../protocol/guest.ts";

const MAX_CAUSES = 8;

export class LimitError extends Error {
  override name = "LimitError";
}

export class InputError extends Error {
  override name = "InputError";
}

export const clip = (text: string, length = MAX_TEXT_LENGTH): string =>
  (text.length > length ? `${text.slice(0, length - 1)}…` : text).toWellFormed();

/** The error and those behind it: SDKs wrap what `fetch` throws. */
export function causesOf(thrown: unknown): Error[] {
  const errors: Error[] = [];
  for (let error = thrown; error instanceof Error && errors.length < MAX_CAUSES; error = error.cause)
    errors.push(error);
  return errors;
}

function codeOf(errors: Error[]): TaskErrorCode {
  for (const { name, message, code } of errors as NodeJS.ErrnoException[]) {
    if (name === "WorkspaceError" && (code === "limit_exceeded" || code === "timed_out")) return "limit_exceeded";
    if (name === "MigrationError") return "migration_failed";
    if (name === "OutcomeUnknownError") return "outcome_unknown";
    if (name === "LimitError") return "limit_exceeded";
    if (name === "ValueError") return message.includes("over the limit limits.") ? "limit_exceeded" : "invalid_value";
  }
  return errors[0] instanceof InputError ? "invalid_input" : "agent_error";
}

export function taskErrorOf(thrown: unknown): TaskError {
  try {
    const errors = causesOf(thrown);
    const [error] = errors;
    if (!error)
      return {
        code: "agent_error",
        name: "Error",
        message: clip(typeof thrown === "string" ? thrown : inspect(thrown)),
      };
    return {
      code: codeOf(errors),
      name: clip(String(error.name), MAX_NAME_LENGTH),
      message: clip(errors.map(({ message }) => String(message)).join(": ")),
      stack: typeof error.stack === "string" ? clip(error.stack) : undefined,
    };
  } catch {
    return { code: "agent_error", name: "Error", message: "the agent threw something that cannot be read" };
  }
}
