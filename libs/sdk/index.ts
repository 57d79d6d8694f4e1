export type { BusyPolicy } from "../protocol/api.ts";
export type { Duration } from "../protocol/duration.ts";
export type {
  AgentCron,
  AgentDefinition,
  AgentLimits,
  AgentPrewarm,
  AgentRetention,
  AgentWorkers,
  InputOf,
  OutputOf,
  StateOf,
} from "./agent.ts";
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
export type {
  CallOptions,
  CallTarget,
  Context,
  CronOptions,
  Log,
  ReceivedTask,
  Signal,
  WaitOptions,
} from "./context.ts";
export { OutcomeUnknownError } from "./outcome-unknown.ts";
export type { CodeSandboxLimits, CodeSandboxOptions, GitAccess, SandboxOptions, Size } from "./sandbox-options.ts";
export type { SandboxToolOptions } from "./sandbox-tools.ts";
export { sandboxTools } from "./sandbox-tools.ts";
export type { InjectedSecret, SecretUse, StepOptions, StepTools } from "./steps.ts";
export type {
  BackgroundProcess,
  ExecOptions,
  ExecResult,
  FileInfo,
  Files,
  ProcessLogs,
  SpawnOptions,
} from "./workspace.ts";
export { WorkspaceError } from "./workspace.ts";
