import { RequestError } from "../client/index.ts";
import type { TaskBody, TaskError } from "../protocol/api.ts";
import { connect, type Target } from "./connect.ts";
import { type InputOptions, readInput } from "./send-input.ts";
import { print, printError, printJson } from "./terminal.ts";

interface SendFlags extends Target, InputOptions {
  key?: string;
  wait: boolean;
  json?: boolean;
}

function printFailure({ code, name, message, stack = "" }: TaskError): void {
  printError(`error: the task failed (${code})`);
  printError(stack.includes(message) && stack !== "" ? stack : `${name}: ${message}\n${stack}`.trimEnd());
}

function printTask(task: TaskBody, { json, wait }: SendFlags): void {
  if (json) printJson(task);
  else if (task.error) printFailure(task.error);
  else if (!wait) print(task.task_id);
  else if (typeof task.output === "string") print(task.output);
  else if (task.output !== undefined) printJson(task.output);
}

export async function send(agent: string, id: string, argument: string | undefined, flags: SendFlags): Promise<void> {
  const session = connect(flags).agent(agent).session(id);
  const input = await readInput(argument, flags);
  const options = { idempotencyKey: flags.key };
  try {
    const task = await (flags.wait ? session.sendAndWait(input, options) : session.send(input, options));
    printTask(task, flags);
    if (task.error) process.exitCode = 1;
  } catch (error) {
    // Only a refusal proves that the task was not accepted.
    if (error instanceof RequestError && error.idempotencyKey && (error.status ?? 500) >= 500)
      error.message += ` (to send it again without running it twice, add --key ${error.idempotencyKey})`;
    throw error;
  }
}
