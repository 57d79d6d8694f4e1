import { dirname, relative, resolve } from "node:path";
import type { Message } from "esbuild";
import { DormouseError } from "../protocol/errors.ts";

/** The name of the module that re-exports the agent. */
export const ENTRY = "<entry>";

const SHOWN_ERRORS = 5;
/** Characters on each side of the column: a minified line can be megabytes long. */
const CONTEXT = 100;

/** esbuild's own advice is about options that an agent's author does not have. */
const ADVICE: [RegExp, string][] = [
  [/^Top-level await .*/, "Top-level await is not allowed, as each turn evaluates the module anew: await in onTask"],
  [/^No loader is configured for "\.node" files: (.*)/, "$1 is a native addon, which a sandbox cannot load"],
  [/^Could not resolve "[^./#].*"$/, "$&: is the package installed?"],
];

const shownPath = (path: string): string => relative(process.cwd(), path);

function describe({ text, location }: Message, agentFile: string): string {
  if (!location || location.file === ENTRY) {
    const problem = text.startsWith("No matching export")
      ? "there is no default export: write `export default defineAgent({ … })`"
      : text;
    return `${shownPath(agentFile)}: ${problem}`;
  }
  const { file, line, lineText } = location;
  // esbuild counts bytes.
  const column = Buffer.from(lineText).subarray(0, location.column).toString().length;
  const problem = ADVICE.reduce((reworded, [pattern, advice]) => reworded.replace(pattern, advice), text);
  const source = lineText.slice(Math.max(0, column - CONTEXT), column + CONTEXT).trim();
  return `${shownPath(resolve(dirname(agentFile), file))}:${line}:${column + 1}: ${problem}\n    ${source}`;
}

export function buildError(errors: Message[], agentFile: string): DormouseError {
  const lines = errors.slice(0, SHOWN_ERRORS).map((error) => describe(error, agentFile));
  if (errors.length > SHOWN_ERRORS) lines.push(`and ${errors.length - SHOWN_ERRORS} more errors`);
  return new DormouseError("invalid_agent", lines.join("\n"));
}
