import { RequestError, type Sender } from "../client/index.ts";
import type { TaskBody, TaskError } from "../protocol/api.ts";
import { connect, type Target } from "./connect.ts";
import { type InputOptions, readInput } from "./send-input.ts";
import { print, printError, printJson } from "./terminal.ts";

interface SendFlags extends Target, InputOptions {
  skill?: string;
  session?: string;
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

/** Who gets the task, and the argument that is its input. */
function recipientOf(args: string[], flags: SendFlags): [Pick<Sender, "send" | "sendAndWait">, string | undefined] {
  const { skill, session: sessionId } = flags;
  if (skill !== undefined) {
    if (args.length > 1) throw new Error("with --skill, the only argument is the input; name a session with --session");
    return [connect(flags).skill(skill, { sessionId }), args[0]];
  }
  const [agent, id, argument] = args;
  if (sessionId !== undefined) throw new Error("--session goes with --skill");
  if (agent === undefined || id === undefined)
    throw new Error(`missing required argument '${agent === undefined ? "agent" : "session"}'`);
  return [connect(flags).agent(agent).session(id), argument];
}

export async function send(args: string[], flags: SendFlags): Promise<void> {
  const [session, argument] = recipientOf(args, flags);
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
