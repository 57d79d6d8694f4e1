import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Duration } from "../protocol/duration.ts";

export type Log = Record<"debug" | "info" | "warn" | "error", (...parts: unknown[]) => void>;

/** What a turn can do beyond ordinary code. */
export interface Context<State> {
  /** The session's memory: plain data, stored when the turn ends. Not available inside a step. */
  state: State;
  readonly sessionId: string;
  readonly taskId: string;
  /** Aborted when the turn ends. */
  readonly signal: AbortSignal;
  /** Writes to the journal and the node's log, once: a replay does not repeat it. `console` does the same. */
  readonly log: Log;
  /** Runs `body` once and records its result or error; a replay skips the body. */
  step<Result>(name: string, body: () => Result | Promise<Result>): Promise<Result>;
  /** Sends an event to the session's subscribers, once it is durable. */
  emit(type: string, data?: unknown): void;
  /** Declares an `OutcomeUnknownError` (or an error that it caused) dealt with, which reopens its route. */
  resolve(error: unknown): void;
  /** Hibernates the session when this turn ends, or after the last task that is already queued. */
  hibernate(): void;
}

export interface AgentLimits {
  /** How long a turn may run. Default: 30 minutes. */
  turnTime?: Duration;
  /** How long a turn may compute without yielding to the event loop. Default: 30 seconds. */
  blockedTime?: Duration;
}

export interface AgentDefinition<State = unknown, Input = unknown, Output = unknown, SentInput = Input> {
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
  /** How long a session stays awake without a task. Default: 30 minutes. */
  idleTimeout?: Duration;
  limits?: AgentLimits;
  onTask(ctx: Context<State>, input: Input): Output | Promise<Output>;
}

/** Defines an agent. Make the result the default export of its file. */
export function defineAgent<State = Record<string, unknown>, Input = unknown, Output = unknown, SentInput = Input>(
  definition: AgentDefinition<State, Input, Output, SentInput>,
): AgentDefinition<State, Input, Output, SentInput> {
  return definition;
}

export type InputOf<Agent> = Agent extends AgentDefinition<infer _S, infer _I, infer _O, infer Sent> ? Sent : unknown;
export type OutputOf<Agent> =
  Agent extends AgentDefinition<infer _S, infer _I, infer Output, infer _Sent> ? Awaited<Output> : unknown;
export type StateOf<Agent> =
  Agent extends AgentDefinition<infer State, infer _I, infer _O, infer _Sent> ? State : unknown;
