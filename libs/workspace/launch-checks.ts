import { DormouseError } from "../protocol/errors.ts";
import { type Launch, MAX_PATH_BYTES } from "../protocol/workspace.ts";

/** The longest argument or variable that Linux takes, less its NUL. */
const MAX_STRING_BYTES = 128 * 1024 - 1;
const MAX_ENVIRONMENT_BYTES = 256 * 1024;

function assertFits(what: string, bytes: number, most: number): void {
  if (bytes > most) throw new DormouseError("limit_exceeded", `${what} has ${bytes} bytes, and the most is ${most}`);
}

export function assertText(what: string, text: string, most: number): void {
  if (text.includes("\0")) throw new DormouseError("invalid_request", `${what} has a NUL character`);
  assertFits(what, Buffer.byteLength(text), most);
}

export function assertEnvironment(env: Record<string, string>): void {
  let bytes = 0;
  for (const [name, value] of Object.entries(env)) {
    const what = `the environment variable ${JSON.stringify(name.slice(0, 100))}`;
    // MessagePack's decoder refuses the key `__proto__`.
    if (name === "" || name === "__proto__" || name.includes("="))
      throw new DormouseError("invalid_request", `${what} cannot have that name`);
    assertText(what, `${name}=${value}`, MAX_STRING_BYTES);
    bytes += Buffer.byteLength(`${name}=${value}\0`);
  }
  assertFits("the environment", bytes, MAX_ENVIRONMENT_BYTES);
}

/** Gives the launch alone, without what else its object holds. */
export function checkedLaunch({ command, cwd, env }: Launch): Launch {
  assertText("the command", command, MAX_STRING_BYTES);
  assertText("the cwd", cwd ?? "", MAX_PATH_BYTES);
  assertEnvironment(env ?? {});
  return { command, cwd, env };
}
