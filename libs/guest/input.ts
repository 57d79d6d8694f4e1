import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Limits } from "../protocol/limits.ts";
import { describeIssues } from "../protocol/schema-issues.ts";
import { checkValue, decodeValue } from "../state/value.ts";
import { InputError } from "./errors.ts";

/** A task's input as the agent's code gets it. */
export async function inputOf(
  bytes: Uint8Array,
  schema: StandardSchemaV1 | undefined,
  limits: Limits,
): Promise<unknown> {
  let input: unknown;
  try {
    input = decodeValue(bytes);
  } catch (cause) {
    throw new InputError("the uploaded input is not JSON", { cause });
  }
  // Nothing else has looked inside an input that was uploaded as a blob.
  checkValue(input, "input", limits.nesting);
  if (!schema) return input;
  const result = await schema["~standard"].validate(input);
  if (result.issues) throw new InputError(describeIssues(result, "input"));
  return result.value;
}
