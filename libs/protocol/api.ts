/** The bodies of the HTTP API, which the NATS interface shares. Browsers load this file: types only. */

import type { NodeResources } from "./resources.ts";

export type TaskStatus = "queued" | "running" | "waiting" | "completed" | "failed" | "cancelled";

/** What a task does when its session has unfinished ones: wait behind them, be refused, or cancel them. */
export type BusyPolicy = "queue" | "reject" | "interrupt";

export interface TokenUsage {
  input_tokens: number;
  output_tokens: number;
}

export type TaskErrorCode =
  /** The agent's code threw. */
  | "agent_error"
  | "invalid_input"
  /** The state or the output holds something that cannot be stored. */
  | "invalid_value"
  | "limit_exceeded"
  | "budget_exceeded"
  | "cancelled"
  | "outcome_unknown"
  | "diverged"
  | "sandbox_crashed"
  /** The state is of another version than the agent's, and stays as it is. */
  | "migration_failed"
  /** The task's input or its agent's bundle is gone from storage. */
  | "missing_data";

export interface TaskError {
  code: TaskErrorCode;
  name: string;
  message: string;
  /** With positions in the agent's own source files. */
  stack?: string;
}

export interface TaskBody<Output = unknown> {
  task_id: string;
  agent: string;
  session_id: string;
  trace_id: string;
  status: TaskStatus;
  output?: Output;
  error?: TaskError;
  /** Of an ended task that called a model. */
  usage?: TokenUsage;
}

export type SessionStatus = "awake" | "hibernated" | "archived" | "faulty";

export interface SessionSummary {
  agent: string;
  session_id: string;
  status: SessionStatus;
  /** Why a faulty session could not be woken. */
  fault?: string;
  /** Accepted and not yet ended. */
  unfinished_tasks: number;
  created_at: string;
  updated_at: string;
  /** Subscribe after this to get only what is new. */
  last_event_id: number;
}

export interface SessionBody<State = unknown> extends SessionSummary {
  /** Null for a faulty session. */
  state: State;
  state_version: number;
  /** Tokens that its model calls have used, in all. */
  tokens: number;
  schedules: { name: string; next_run_at: string; cron?: string }[];
}

export interface SessionEvent<Data = unknown> {
  /** The position in the session's journal: rising, with gaps. */
  id: number;
  /** `task.<status>`, `session.awake`, `session.hibernated`, `session.signal`, `session.checkpoint`, `session.forked`, `session.rewound`, `output.retracted`, or the type given to `ctx.emit`. */
  type: string;
  at: string;
  task_id?: string;
  data: Data;
}

export interface AgentBody {
  name: string;
  version: string;
  description?: string;
  skills: string[];
  deployed_at: string;
}

/** One of an agent's latest deploys. */
export interface VersionBody {
  version: string;
  state_version: number;
  deployed_at: string;
  current: boolean;
}

export interface RollbackBody extends AgentBody {
  /** One sentence for each thing that may go wrong on this version. */
  warnings: string[];
}

interface FileNames {
  /** As text: a byte that is not UTF-8 shows as U+FFFD. */
  name: string;
  /** From the top of the workspace, as text. */
  path: string;
  /** The same, exactly, and ready for a URL: percent-encoded bytes. */
  encoded_path: string;
}

/** An entry of a workspace. `mode` is in octal, as in `644`. */
export type FileBody = FileNames &
  (
    | { kind: "file"; mode: string; size: number; modified_at: string; hash: string }
    | { kind: "folder"; mode: string }
    | { kind: "link"; target: string }
  );

export interface Page<Item> {
  items: Item[];
  /** Pass as `cursor` for the next page; null on the last. */
  next_cursor: string | null;
}

/** What `POST /v1/agents` takes. */
export interface Bundle {
  /** CommonJS that requires only Node's own modules. */
  code: string;
  source_map?: string;
}

export type ServiceName = "gateway" | "scheduler" | "pool-manager" | "state-store" | "monitor";

export interface ServiceSummary {
  service: ServiceName;
  id: string;
  host: string;
  pid: number;
  ready: boolean;
  uptime_s: number;
  rss_bytes: number;
  /** Counts that are particular to the service, such as `awake_sessions` or `partitions`. */
  counts: Record<string, number>;
  /** Of a node. */
  resources?: NodeResources;
}

export interface FleetBody {
  healthy: boolean;
  /** One sentence for each thing that is wrong. */
  problems: string[];
  partitions: number;
  queued_tasks: number;
  services: ServiceSummary[];
}

/** RFC 9457. */
export interface ProblemBody {
  type: string;
  title: string;
  status: number;
  detail: string;
  code: string;
}
