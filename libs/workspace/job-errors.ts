import type { TaskError } from "../protocol/api.ts";
import { refusalOf } from "../protocol/errors.ts";
import type { ResponsePart } from "../protocol/records.ts";
import type { SandboxExit, SandboxLimits } from "../sandbox/driver.ts";

export type JobError = NonNullable<ResponsePart["error"]>;

const SETTINGS = { memory: "memoryBytes", processes: "processes", disk: "diskBytes" } as const;

export const limitError = (setting: string, value: number): JobError => ({
  code: "limit_exceeded",
  message: `the command hit the limit ${setting} (${value})`,
});

export const errorOfLimit = (limit: keyof typeof SETTINGS, limits: SandboxLimits): JobError =>
  limitError(`codeSandbox.${SETTINGS[limit]}`, limits[SETTINGS[limit]]);

export function timeOutError(timeoutMs: number, commandTimeMs: number): JobError {
  const name = timeoutMs < commandTimeMs ? "its timeout" : "the limit codeSandbox.commandTime";
  return { code: "timed_out", message: `the command ran for longer than ${name} (${timeoutMs} ms)` };
}

export const errorOfExit = ({ cause, detail }: SandboxExit, limits: SandboxLimits): JobError =>
  cause === "memory"
    ? errorOfLimit("memory", limits)
    : { code: "sandbox_crashed", message: `the code sandbox ${detail} during the command` };

export const undone = ({ code, message }: JobError): JobError => ({
  code,
  message: `${message}, and its changes to files were undone`,
});

export function unpackingError(thrown: unknown): TaskError {
  const { code, message } = refusalOf(thrown);
  const known = code === "limit_exceeded" ? code : code === "invalid_request" ? "invalid_input" : "missing_data";
  return { code: known, name: "WorkspaceError", message: `the task's files cannot be put in place: ${message}` };
}
