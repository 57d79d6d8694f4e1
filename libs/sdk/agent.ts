import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { BusyPolicy } from "../protocol/api.ts";
import type { Duration } from "../protocol/duration.ts";
import type { Context, CronOptions } from "./context.ts";
import type { CodeSandboxOptions, SandboxOptions } from "./sandbox-options.ts";
import type { Granted, SecretUse, StepTools } from "./steps.ts";

export interface AgentLimits {
  /** How long a turn may run, not counting its waits. Default: 30 minutes. */
  turnTime?: Duration;
  /** How long a turn may compute without yielding to the event loop. Default: 30 seconds. */
  blockedTime?: Duration;
  /** Model tokens for one task, and for a session in all. The fleet's budgets hold too. */
  taskTokens?: number;
  sessionTokens?: number;
}

export interface AgentCron<Input = unknown> extends CronOptions {
  /** Default: `cron-<name>`. */
  session?: string;
  /** JSON data. Default: null. */
  input?: Input;
}

export interface AgentDefinition<
  State = unknown,
  Input = unknown,
  Output = unknown,
  SentInput = Input,
  Secrets = unknown,
  Resources = unknown,
> {
  /** Up to 64 letters, digits, `-` and `_`. */
  name: string;
  description?: string;
  skills?: string[];
  /** Makes the state of a new session. Default: an empty object. */
  state?: () => State;
  /** Checks each task's input; a mismatch fails the task with `invalid_input`. */
  input?: StandardSchemaV1<SentInput, Input>;
  /** The hosts that `fetch` may reach: names, `*.` wildcards, ports, CIDR ranges or `"public"`. */
  egress?: string[];
  /** Requests that are safe to send again after the loss of a node, as in `"POST api.example.com/v1/search"`. */
  idempotent?: string[];
  /** The `host:port` that steps may open sockets to. Each step then waits until its intent is durable. */
  connect?: string[];
  /** Hosts whose requests are sent best-effort, and are neither journaled nor waited for. */
  telemetry?: string[];
  /** The secrets that it uses, by the names given to `dormouse secret set`. */
  secrets?: Secrets;
  /** What steps share for as long as a sandbox lives, such as a connection pool. Each is made on first use. */
  resources?: { [Name in keyof Resources]: (tools: { secrets: Granted<Secrets> }) => Resources[Name] };
  /** How long a session stays awake without a task. Default: 30 minutes. */
  idleTimeout?: Duration;
  /** The agents that `ctx.call` and `ctx.send` may reach. */
  calls?: string[];
  /** What a task does when its session has unfinished ones. Default: queue. */
  busy?: BusyPolicy;
  /** Tasks that the agent gets by the clock, by name. */
  cron?: Record<string, AgentCron<NoInfer<SentInput>>>;
  limits?: AgentLimits;
  /** `"session"` gives each session an agent sandbox of its own. Default: a version's sessions share one. */
  isolation?: "shared" | "session";
  /** Where the agent's own code runs. */
  agentSandbox?: SandboxOptions;
  /** Where its commands run. Declaring it, even as `{}`, has nodes keep some warm. */
  codeSandbox?: CodeSandboxOptions;
  /** For a state with class instances: turns it into plain data, and back. */
  serialize?(state: State): unknown;
  // biome-ignore lint/suspicious/noExplicitAny: it takes whatever `serialize` gave, which only its author knows
  deserialize?(stored: any): State;
  onTask(ctx: Context<State, StepTools<Granted<Secrets>, Resources>>, input: Input): Output | Promise<Output>;
}

/** Defines an agent. Make the result the default export of its file. */
export function defineAgent<
  State = Record<string, unknown>,
  Input = unknown,
  Output = unknown,
  SentInput = Input,
  Secrets extends Record<string, SecretUse> = Record<never, never>,
  Resources = unknown,
>(
  definition: AgentDefinition<State, Input, Output, SentInput, Secrets, Resources>,
): AgentDefinition<State, Input, Output, SentInput, Secrets, Resources> {
  return definition;
}

export type InputOf<Agent> =
  Agent extends AgentDefinition<infer _S, infer _I, infer _O, infer Sent, infer _X, infer _R> ? Sent : unknown;
export type OutputOf<Agent> =
  Agent extends AgentDefinition<infer _S, infer _I, infer Output, infer _Sent, infer _X, infer _R>
    ? Awaited<Output>
    : unknown;
export type StateOf<Agent> =
  Agent extends AgentDefinition<infer State, infer _I, infer _O, infer _Sent, infer _X, infer _R> ? State : unknown;
