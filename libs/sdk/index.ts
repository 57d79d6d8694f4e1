export type { BusyPolicy } from "../protocol/api.ts";
export type { Duration } from "../protocol/duration.ts";
export type { AgentCron, AgentDefinition, AgentLimits, InputOf, OutputOf, StateOf } from "./agent.ts";
export { defineAgent } from "./agent.ts";
export { CallError } from "./call-error.ts";
export type {
  ChatMessage,
  ChatOptions,
  ChatResult,
  CompactionOptions,
  JsonSchema,
  Tool,
  ToolContext,
  ToolSchema,
} from "./chat.ts";
export { defineTool } from "./chat.ts";
export type { CallOptions, Context, CronOptions, Log, ReceivedTask, Signal, WaitOptions } from "./context.ts";
export { OutcomeUnknownError } from "./outcome-unknown.ts";
export type { InjectedSecret, SecretUse, StepOptions, StepTools } from "./steps.ts";
