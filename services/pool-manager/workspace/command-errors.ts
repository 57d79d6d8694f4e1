import type { ResponsePart } from "../../../libs/protocol/records.ts";
import type { SandboxExit } from "../../../libs/sandbox/driver.ts";
import type { CodeLimits } from "../sandbox-plans.ts";

export type JobError = NonNullable<ResponsePart["error"]>;

const SETTINGS = { memory: "memoryBytes", processes: "processes", disk: "diskBytes" } as const;

export const limitError = (setting: string, value: number): JobError => ({
  code: "limit_exceeded",
  message: `the command hit the limit ${setting} (${value})`,
});

export function errorOfLimit(limit: keyof typeof SETTINGS | "time", limits: CodeLimits, timeoutMs: number): JobError {
  if (limit !== "time") return limitError(`codeSandbox.${SETTINGS[limit]}`, limits[SETTINGS[limit]]);
  const name = timeoutMs < limits.commandTimeMs ? "its timeout" : "the limit codeSandbox.commandTime";
  return { code: "timed_out", message: `the command ran for longer than ${name} (${timeoutMs} ms)` };
}

export const errorOfExit = ({ cause, detail }: SandboxExit, limits: CodeLimits): JobError =>
  cause === "memory"
    ? errorOfLimit("memory", limits, 0)
    : { code: "sandbox_crashed", message: `the code sandbox ${detail} during the command` };

export const undone = ({ code, message }: JobError): JobError => ({
  code,
  message: `${message}, and its changes to files were undone`,
});
