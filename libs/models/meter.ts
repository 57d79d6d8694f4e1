import { createParser } from "eventsource-parser";
import type { Usage } from "../protocol/models.ts";
import { closingQuote } from "./json-outline.ts";

interface Counted {
  usage?: Record<string, unknown> | null;
}

/** Wherever a provider puts its counts. */
interface Report extends Counted {
  type?: string;
  choices?: unknown[];
  message?: Counted;
  response?: Counted;
  x_groq?: Counted;
}

// Quotes inside a JSON string are escaped, so a model's words cannot match these.
const HAS_USAGE = /"usage"\s*:\s*\{/;
const WRITTEN_TEXT = /"(?:content|text|delta|arguments|partial_json|reasoning|reasoning_content|thinking)"\s*:\s*"/g;
/** An event of the responses route that repeats what its deltas said. */
const REPEATS_TEXT = /"type"\s*:\s*"response\.(?![\w.]*delta")/;

export const tokensIn = (bytes: number): number => Math.ceil(bytes / 4);

function reportOf(json: string): Report {
  try {
    return JSON.parse(json) ?? {};
  } catch {
    // The agent's SDK will say what is wrong with it.
    return {};
  }
}

function dataOf(event: string): string {
  let json = "";
  createParser({ onEvent: ({ data }) => (json = data) }).feed(`${event}\n\n`);
  return json;
}

/** Counts the tokens of one response. It parses only what holds a count, and measures the text of the rest. */
export class Meter {
  readonly #model: string;
  readonly #estimatedInput: number;
  /** The latest of each: a provider's counts are running totals. */
  readonly #counts = new Map<string, number>();
  #provisional = true;
  /** Written since the last count. */
  #uncountedBytes = 0;

  constructor(model: string, estimatedInput: number) {
    this.#model = model;
    this.#estimatedInput = estimatedInput;
  }

  get usage(): Usage {
    const count = (name: string): number => this.#counts.get(name) ?? 0;
    const total = count("total_tokens");
    const written = count("completion_tokens") || count("output_tokens");
    // Anthropic leaves cached tokens out of `input_tokens`.
    const cached = count("cache_creation_input_tokens") + count("cache_read_input_tokens");
    const input = count("prompt_tokens") || count("input_tokens") + cached || Math.max(total - written, 0);
    return {
      model: this.#model,
      input: input || this.#estimatedInput,
      // Some providers count reasoning only in the total.
      output: Math.max(written, total - input) + tokensIn(this.#uncountedBytes),
      ...((this.#provisional || !input || this.#uncountedBytes > 0) && { estimated: true }),
    };
  }

  readBody(json: string): void {
    // The counts come last and the body may be megabytes of embeddings, so try its end alone first.
    const end = reportOf(`{${json.slice(json.lastIndexOf('"usage"'))}`);
    if (!this.#take(end) && !this.#take(reportOf(json))) this.#measure(json);
  }

  /** Tells whether the event is a chat chunk that holds counts and no choice. */
  readEvent(event: string): boolean {
    const report = HAS_USAGE.test(event) ? reportOf(dataOf(event)) : {};
    if (!this.#take(report) && !REPEATS_TEXT.test(event)) this.#measure(event);
    return !!report.usage && !report.choices?.length && !("error" in report);
  }

  #take(report: Report): boolean {
    const usage = report.usage ?? report.x_groq?.usage ?? report.response?.usage ?? report.message?.usage ?? {};
    const counts = Object.entries(usage).filter(
      ([name, count]) => name.endsWith("_tokens") && Number.isSafeInteger(count) && (count as number) > 0,
    );
    if (counts.length === 0) return false;
    for (const [name, count] of counts) this.#counts.set(name, count as number);
    this.#provisional = report.type === "message_start";
    this.#uncountedBytes = 0;
    return true;
  }

  #measure(json: string): void {
    for (const match of json.matchAll(WRITTEN_TEXT)) {
      const start = match.index + match[0].length;
      this.#uncountedBytes += closingQuote(json, start - 1) - start;
    }
  }
}
