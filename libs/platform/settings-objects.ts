import { type ParseError, parse } from "jsonc-parser";
import type { Kind } from "./settings-kinds.ts";

type Fields = Record<string, unknown>;

export const isObject = (value: unknown): value is Fields =>
  !!value && typeof value === "object" && !Array.isArray(value);

/** A JSON object whose entries `faultOf` checks. A fault quotes no value. */
export function objectOf<Entry>(
  example: string,
  faultOf: (name: string, entry: unknown) => string | undefined,
): Kind<Record<string, Entry>> {
  function explain(text: string): string | undefined {
    const errors: ParseError[] = [];
    const object = parse(text, errors, { allowTrailingComma: true });
    if (errors.length > 0 || !isObject(object)) return "it is not a JSON object";
    return Object.entries(object)
      .map(([name, entry]) => faultOf(name, entry))
      .find(Boolean);
  }
  return {
    placeholder: "json",
    form: `an object such as ${example}`,
    structured: true,
    explain,
    parse: (text) => (explain(text) ? undefined : parse(text)),
  };
}
