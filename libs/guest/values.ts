import { type Limits, overLimit } from "../protocol/limits.ts";
import { checkValue, decodeValue, encodeValue } from "../state/value.ts";
import { causesOf, LimitError } from "./errors.ts";

export function encodeWithin(value: unknown, root: string, limits: Limits): Uint8Array {
  const bytes = encodeValue(value, root, limits.nesting);
  if (bytes.length <= limits.valueBytes) return bytes;
  throw new LimitError(overLimit(`${root} (${bytes.length} bytes)`, "valueBytes", limits.valueBytes));
}

interface StoredError {
  name: string;
  message: string;
  stack: string | undefined;
  fields: Record<string, unknown>;
}

type Thrown = { errors: StoredError[] } | { value: unknown };

const BUILT_IN = [TypeError, RangeError, SyntaxError, ReferenceError, URIError, EvalError];

/** Keeps an error's name, message, stack, causes and whichever of its fields are plain data. */
export function encodeThrown(thrown: unknown, limits: Limits): Uint8Array {
  const storable = ([key, value]: [string, unknown]): boolean => {
    try {
      checkValue(value, key, limits.nesting / 2);
      return key !== "cause";
    } catch {
      return false;
    }
  };
  const errors = causesOf(thrown).map((error) => ({
    name: String(error.name),
    message: String(error.message),
    stack: error.stack,
    fields: Object.fromEntries(Object.entries(error).filter(storable)),
  }));
  return encodeWithin(
    (errors.length > 0 ? { errors } : { value: thrown }) satisfies Thrown,
    "the step's error",
    limits,
  );
}

export function decodeThrown(bytes: Uint8Array): unknown {
  const thrown = decodeValue(bytes) as Thrown | string;
  // Masking a secret has left nothing of its shape.
  if (typeof thrown === "string") return new Error(thrown);
  if ("value" in thrown) return thrown.value;
  return thrown.errors.reduceRight<Error | undefined>((cause, { name, message, stack, fields }) => {
    const Class = BUILT_IN.find((candidate) => candidate.name === name) ?? Error;
    const error = new Class(message, cause && { cause });
    Object.defineProperty(error, "name", { value: name, writable: true, configurable: true });
    return Object.assign(error, fields, { stack });
  }, undefined);
}
