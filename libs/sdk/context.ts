import type { BusyPolicy } from "../protocol/api.ts";
import type { Duration } from "../protocol/duration.ts";
import type { ChatOptions, ChatResult } from "./chat.ts";
import type { StepOptions, StepTools } from "./steps.ts";
import type { BackgroundProcess, ExecOptions, ExecResult, Files, SpawnOptions } from "./workspace.ts";

export type Log = Record<"debug" | "info" | "warn" | "error", (...parts: unknown[]) => void>;

export interface WaitOptions {
  /** After this long the wait throws an error named `TimeoutError`. */
  timeout?: Duration;
}

export interface Signal<Data = unknown> {
  data: Data;
  /** `key:` and a fingerprint of the API key that sent it, or `nats`. */
  sender: string;
}

export interface ReceivedTask<Input = unknown, Output = unknown> {
  readonly id: string;
  /** Reading this takes the task into the turn. One whose input is never read gets a turn of its own. */
  readonly input: Input;
  /** Completes the task now. Without a reply it ends as the turn does. */
  reply(output: Output): void;
}

export interface CronOptions {
  /** Five fields, or six with seconds first. */
  cron: string;
  /** An IANA name. Default: UTC. */
  timezone?: string;
  /** What a run does when the one before it has not ended. Default: skip. */
  overlap?: "skip" | "queue" | "interrupt";
}

/** An agent's name, or a skill that an agent in `calls` has. */
export type CallTarget = string | { skill: string };

export interface CallOptions {
  /** Default: a new session for this call alone, or the best worker for a skill. */
  session?: string;
  busy?: BusyPolicy;
  /** Files and folders to copy to the same paths in the other session's workspace, before its turn. */
  files?: string[];
}

/** What a turn can do beyond ordinary code. */
export interface Context<State, Tools = StepTools> {
  /** The session's memory: plain data, stored when the turn ends. Not available inside a step. */
  state: State;
  readonly sessionId: string;
  readonly taskId: string;
  /** Aborted when the turn ends, also by a cancel. */
  readonly signal: AbortSignal;
  /** Writes to the journal and the node's log, once: a replay does not repeat it. `console` does the same. */
  readonly log: Log;
  /** Runs `body` once and records its result or error; a replay skips the body. */
  step<Result>(name: string, body: (tools: Tools) => Result | Promise<Result>, options?: StepOptions): Promise<Result>;
  /** Sends an event to the session's subscribers, once it is durable. */
  emit(type: string, data?: unknown): void;
  /** Declares an `OutcomeUnknownError` (or an error that it caused) dealt with, which reopens its route. */
  resolve(error: unknown): void;

  /** Waits for a duration, or until a time. The session hibernates meanwhile. */
  sleep(when: Duration | Date): Promise<void>;
  /** Waits for a signal. One that was sent earlier is kept, and each is given once. */
  waitFor<Data = unknown>(name: string, options?: WaitOptions): Promise<Signal<Data>>;
  /** Waits for the session's next queued task, so that this turn can answer it. */
  receive<Input = unknown, Output = unknown>(options?: WaitOptions): Promise<ReceivedTask<Input, Output>>;
  /** Sends this session a task after a duration, at a time, or by cron. The same name replaces. */
  schedule(name: string, when: Duration | Date | CronOptions | (string & {}), input?: unknown): void;
  unschedule(name: string): void;

  /** Gives a task to an agent that is in `calls`, and waits for its output. Throws `CallError`. */
  call<Output = unknown>(target: CallTarget, input: unknown, options?: CallOptions): Promise<Output>;
  /** The same, but resolves once the task is accepted, and the task outlives this turn. */
  send(target: CallTarget, input: unknown, options?: CallOptions): Promise<{ taskId: string; sessionId: string }>;
  /** Like `Promise.all(items.map(work))`, with at most `concurrency` (default 16) at a time. After a failure no more start. */
  map<Item, Result>(
    items: Iterable<Item>,
    work: (item: Item, index: number) => Result | Promise<Result>,
    options?: { concurrency?: number },
  ): Promise<Result[]>;

  /** Runs a shell line in the session's code sandbox. Its result and its changes to files are stored together. */
  exec(command: string, options?: ExecOptions): Promise<ExecResult>;
  /** Starts a shell line there and leaves it running, also between turns. */
  spawn(command: string, options?: SpawnOptions): Promise<BackgroundProcess>;
  /** The background process of this name, whichever turn started it. */
  process(name: string): BackgroundProcess;
  readonly files: Files;

  /** Runs a model with tools until it has an answer, and adds all that is said to `messages`. */
  chat(options: ChatOptions): Promise<ChatResult>;
  /** Marks a named point in the journal. */
  checkpoint(label: string): void;
  /** Hibernates the session when this turn ends, or after the last task that is already queued. */
  hibernate(): void;
}
