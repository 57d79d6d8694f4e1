import { SourceMap, type SourceMapping } from "node:module";
import { unescape as percentDecode } from "node:querystring";
import type { TaskError } from "../protocol/api.ts";
import { BUNDLE_FILE, MAX_TEXT_LENGTH } from "../protocol/guest.ts";

const FRAME = /^\s+at /;
const POSITION = new RegExp(`${BUNDLE_FILE}:(\\d+):(\\d+)`);

/** Rewrites stack traces in terms of an agent's own files. The map is only parsed when a turn first fails. */
export class StackMapper {
  #map: SourceMap | string | undefined;

  constructor(sourceMap: string | undefined) {
    this.#map = sourceMap;
  }

  map(error: TaskError): TaskError {
    if (error.stack === undefined) return error;
    // The runtime's own frames say nothing about the agent.
    const lines = error.stack.split("\n").filter((line) => !FRAME.test(line) || POSITION.test(line));
    const mapped = lines.map((line) =>
      line.replace(POSITION, (whole, row, column) => this.#place(+row, +column) ?? whole),
    );
    return { ...error, stack: mapped.join("\n").slice(0, MAX_TEXT_LENGTH) };
  }

  #place(line: number, column: number): string | undefined {
    try {
      if (typeof this.#map === "string") this.#map = new SourceMap(JSON.parse(this.#map));
    } catch {
      this.#map = undefined;
    }
    const entry = this.#map?.findEntry(line - 1, column - 1) as Partial<SourceMapping> | undefined;
    if (typeof entry?.originalSource !== "string") return undefined;
    // Sources are URLs, so a space is written %20.
    const file = percentDecode(entry.originalSource);
    return `${file}:${(entry.originalLine ?? 0) + 1}:${(entry.originalColumn ?? 0) + 1}`;
  }
}
