import { DormouseError } from "./errors.ts";
import { type FilePath, MAX_FILE_NAME_BYTES, MAX_PATH_BYTES, WORKSPACE_ROOT } from "./workspace.ts";

const NAME = new RegExp(`^(?!\\.\\.?$)[\\x01-\\x2e\\x30-\\xff]{1,${MAX_FILE_NAME_BYTES}}$`);

export const isFilePath = (path: string): boolean =>
  path.length <= MAX_PATH_BYTES && path.split("/").every((name) => NAME.test(name));

export const bytesOfText = (text: string): string => Buffer.from(text).toString("latin1");

/** For people: a byte that is not UTF-8 becomes U+FFFD. */
export const textOfPath = (path: FilePath): string => Buffer.from(path, "latin1").toString();

/** The folder, which is empty for the workspace itself, and the name in it. */
export function splitPath(path: FilePath): [folder: FilePath, name: string] {
  const slash = path.lastIndexOf("/");
  return [path.slice(0, Math.max(0, slash)), path.slice(slash + 1)];
}

export const joinPath = (folder: FilePath, name: string): FilePath => (folder ? `${folder}/${name}` : name);

export const pathError = (path: string, problem: string): DormouseError =>
  new DormouseError("invalid_request", `the path ${JSON.stringify(textOfPath(path.slice(0, 300)))} ${problem}`);

/** The names in a path as a user or a link writes it, in bytes: relative, or absolute and within the workspace. */
export function namesIn(path: string): string[] | undefined {
  if (path.startsWith("/") && !`${path}/`.startsWith(`${WORKSPACE_ROOT}/`)) return undefined;
  const relative = path.startsWith("/") ? path.slice(WORKSPACE_ROOT.length) : path;
  return relative.split("/").filter((name) => name !== "" && name !== ".");
}
