import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import type { Duration } from "../protocol/duration.ts";

/** A message of OpenAI's chat completions protocol. `OpenAI.ChatCompletionMessageParam` fits it. */
export interface ChatMessage {
  role: string;
  content?: unknown;
  name?: string;
  tool_calls?: { id: string; type?: string; function?: { name: string; arguments: string } }[];
  tool_call_id?: string;
  reasoning_content?: string;
}

/** A Standard Schema that can also describe itself as JSON Schema, as zod 4's can. */
export type ToolSchema<Args> = StandardSchemaV1<unknown, Args> & StandardJSONSchemaV1<unknown, Args>;

export type JsonSchema = { [keyword: string]: unknown; "~standard"?: never };

export interface ToolContext {
  /** Made by the runtime, unique to this call and the same on a replay. The call's events carry it. */
  readonly id: string;
  /** Aborted when the chat ends. */
  readonly signal: AbortSignal;
}

export interface Tool<Args = unknown> {
  description?: string;
  /** The arguments, which are an object. Default: none. */
  parameters?: ToolSchema<Args> | JsonSchema;
  /** Whether a call waits for a signal that approves it. Default: no. */
  // The type of a method, so that tools with different arguments fit in one record.
  approval?: boolean | { needed(args: Args): boolean | Promise<boolean> }["needed"];
  /** How long to wait for that signal before taking silence for a no. Default: for ever. */
  approvalTimeout?: Duration;
  /** The model gets a string as it is, anything else as JSON, and the message of an error. */
  run(args: Args, context: ToolContext): unknown;
}

export interface CompactionOptions {
  /** The estimated tokens of history, system messages aside, past which it is compacted. Default: 80,000. */
  budget?: number;
  /** The estimated tokens of recent messages that stay as they are. Default: a quarter of the budget. */
  keep?: number;
  /** The model that writes the summary. Default: the chat's. */
  model?: string;
}

export interface ChatOptions {
  /** A model or an alias of the model gateway. Default: `"default"`. */
  model?: string;
  /** The history, which is changed in place. */
  messages: ChatMessage[];
  /** Sent before the history, and not stored in it. */
  system?: string;
  /** By name: up to 64 letters, digits, `-` and `_`. */
  tools?: Record<string, Tool>;
  /** The most replies to ask the model for. Default: 25. */
  maxSteps?: number;
  /** The characters of a tool's result that the model gets. Default: 50,000. */
  maxResultLength?: number;
  compaction?: CompactionOptions | false;
  /** Offers the model the tool `declare_checkpoint`. Default: only beside other tools. */
  checkpoints?: boolean;
  /** Ends the chat as a cancel does, while the turn goes on. */
  signal?: AbortSignal;
  /** Anything else goes into each request, as in `temperature` or `response_format`. */
  [parameter: string]: unknown;
}

export interface ChatResult {
  /** The text of the model's last reply. */
  text: string;
  /** `max_steps` if the model was still calling tools at the limit; otherwise why its last reply ended. */
  finishReason: "stop" | "max_steps" | "length" | "content_filter" | "refusal" | (string & {});
  /** The number of replies. */
  steps: number;
  /** As the provider reported it, summaries included. */
  usage: { inputTokens: number; outputTokens: number };
}

/** Defines a tool for `ctx.chat`. A Standard Schema gives `run` and `approval` the type of their arguments. */
export function defineTool<Args = Record<string, unknown>>(tool: Tool<Args>): Tool<Args> {
  return tool;
}
