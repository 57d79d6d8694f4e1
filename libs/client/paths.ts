import { RequestError } from "./errors.ts";

/** One part of a URL's path. */
export function segment(what: string, text: string): string {
  const refuse = (problem: string) => new RequestError("invalid_request", `${what} ${problem}`);
  if (typeof text !== "string" || text === "") throw refuse("must be text that is not empty");
  if (text === "." || text === "..") throw refuse(`cannot be "${text}": a URL would read it as a folder`);
  if (/\p{Surrogate}/u.test(text)) throw refuse("is not valid Unicode");
  return encodeURIComponent(text);
}

export const taskPath = (taskId: string): string => `/v1/tasks/${segment("a task's id", taskId)}`;
