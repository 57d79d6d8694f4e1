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

export interface AgentWorkers {
  /** How many may be made. Default: 16. */
  max?: number;
  /** The ids of sessions of your own that are workers too. */
  sessions?: string[];
}

export interface AgentPrewarm extends Pick<CronOptions, "cron" | "timezone"> {
  /** The ids of sessions to wake. */
  sessions?: string[];
  /** How many idle code sandboxes each node keeps. */
  codeSandboxes?: number;
  /** How long they stay ready. Default: 10 minutes. */
  for?: Duration;
}

export interface AgentRetention {
  /** A session that has been idle for this long moves to object storage. Default: the fleet's `archive.after`. */
  archiveAfter?: Duration;
  /** An artifact is removed at this age. */
  deleteArtifactsAfter?: Duration;
  /** A session that has been idle for this long is erased. */
  deleteAfter?: Duration;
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
  /** Raise it when the state's shape changes. Default: 1. */
  stateVersion?: number;
  /** Runs before the next turn of a session whose state is older, on that state as it is stored. `"afresh"` drops it. */
  // biome-ignore lint/suspicious/noExplicitAny: it takes what older versions stored, which only their author knows
  migrate?: ((stored: any, from: number) => unknown) | "afresh";
  /** Sessions that never hibernate by themselves: all, or those with these ids. */
  keepAwake?: boolean | string[];
  /** The sessions that take the tasks which name one of its skills and no session. */
  workers?: AgentWorkers;
  /** What is made ready by the clock, by name. */
  prewarm?: Record<string, AgentPrewarm>;
  /** Without it, nothing is ever deleted. */
  retention?: AgentRetention;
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
