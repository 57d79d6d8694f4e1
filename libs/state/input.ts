import { DormouseError, messageOf } from "../protocol/errors.ts";
import { assertWithin, type Limits } from "../protocol/limits.ts";
import { encodeValue } from "./value.ts";

/** Encodes a task's input as it arrives, refusing one that could not be stored. */
export function encodeInput(input: unknown, limits: Limits): Uint8Array {
  let bytes: Uint8Array;
  try {
    bytes = encodeValue(input, "input", limits.nesting);
  } catch (error) {
    const message = messageOf(error);
    throw new DormouseError(message.includes("over the limit limits.") ? "limit_exceeded" : "invalid_request", message);
  }
  assertWithin("the size of the input", bytes.length, "valueBytes", limits);
  return bytes;
}
