import type { ZodType } from "zod";
import { DormouseError, type ErrorCode } from "./errors.ts";

const MAX_ISSUES = 10;
const MAX_MESSAGE_LENGTH = 300;

interface Issue {
  message: string;
  path?: ReadonlyArray<PropertyKey | { key: PropertyKey }> | undefined;
}

/** A schema's complaints as one line, each with its path from `root`. Fits zod and any Standard Schema. */
export function describeIssues({ issues }: { issues: readonly Issue[] }, root: string): string {
  const lines = issues.slice(0, MAX_ISSUES).map(({ path = [], message }) => {
    const keys = path.map((segment) => (typeof segment === "object" ? segment.key : segment));
    const place = keys.map((key) => (typeof key === "number" ? `[${key}]` : `.${String(key)}`)).join("");
    return `${root}${place}: ${message}`.slice(0, MAX_MESSAGE_LENGTH);
  });
  return lines.join("; ");
}

export function parse<Value>(
  schema: ZodType<Value>,
  value: unknown,
  root: string,
  code: ErrorCode = "invalid_request",
): Value {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  throw new DormouseError(code, describeIssues(result.error, root));
}
