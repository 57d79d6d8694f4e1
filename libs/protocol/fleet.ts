/** What the gateway, the scheduler, the nodes and the monitor say to each other. */

import type { Address } from "./address.ts";
import type { FleetBody, TaskStatus } from "./api.ts";
import type { Refusal } from "./errors.ts";
import type { Manifest } from "./manifest.ts";
import type { Payload } from "./payload.ts";
import type { Ended, Purpose, TaskIdentity } from "./records.ts";
import type { TaskKey } from "./task-key.ts";

/** One request that a gateway holds open. */
export interface Waiter {
  gateway: string;
  ticket: number;
}

/** A task as a gateway publishes it. An array, which tells it from the map that other programs publish. */
export type GatewayTask = [
  format: number,
  key: TaskKey,
  trace: string,
  input: Payload,
  gateway: string,
  ticket: number,
  waits: boolean,
  purpose: Purpose | null,
];

/** A first attempt, sent straight to the partition's scheduler. */
export type Handover = [address: Address, task: GatewayTask];

export interface Ownership {
  scheduler: string;
  partitions: number[];
}

/** A message on its way to a session: a task, unless it has another purpose. */
export interface Task extends TaskIdentity {
  input: Payload;
  purpose?: Purpose;
  /** Gets the result straight from the node. */
  waiter?: Waiter;
}

export type WakeReason = "unfinished" | "timer" | "room" | "prewarm" | "keep-awake" | "request";

/** What a node has too little of to wake another session. */
export type Shortage = "memory" | "sessions";

/** Tasks for one session, oldest first. With none, it wakes a session that has unfinished work. */
export interface Dispatch {
  address: Address;
  /** The epoch of the partition's lease; `id` rises within it. */
  lease: number;
  id: number;
  tasks: Task[];
  /** Redis is past its watermark: repeats are answered and new tasks refused. */
  full?: true;
  /** What it wakes the session for, if not for its tasks. */
  reason?: WakeReason;
  /** For a session that the node does not have awake. `never`: others wait for room. `always`: the node has its lock. */
  wake?: "never" | "always";
}

/** A session that is woken by a message needs no reason: the message is the next thing in its journal. */
export const wakeReasonOf = ({ tasks, reason }: Dispatch): WakeReason | undefined =>
  reason ?? (tasks.length > 0 ? undefined : "unfinished");

export interface Receipt {
  status: TaskStatus;
  trace: string;
}

export type Verdict = Receipt | Refusal;

export const isRefusal = (verdict: Verdict): verdict is Refusal => "code" in verdict;

export type DispatchAnswer =
  /** One for each task, given once the journal has it. */
  | { verdicts: Verdict[] }
  | { heldBy: string }
  /** The node does not have the session awake, and will not wake it. */
  | { noRoom: true }
  /** Nothing was decided. */
  | { retry: true };

/** To a gateway. With neither `verdict` nor `ended`, the result was too large to send: read it from the journal. */
export interface Notice {
  ticket: number;
  key: TaskKey;
  verdict?: Verdict;
  ended?: Ended<Payload>;
}

export type Heartbeat =
  | { node: string; status: "ready" | "draining" | "gone"; full?: true }
  /** A scheduler's own beat: hearing it proves that the nodes' beats could be heard too. Nodes answer the first at once. */
  | { scheduler: string; number: number };

export const HEARTBEAT_MS = 250;

export interface NodeApi {
  dispatch(dispatch: Dispatch): Promise<DispatchAnswer>;
  /** Answers once the node has let the session go, or after a second if it still has tasks. */
  hibernate(request: { address: Address }): Promise<void>;
  /** The lock of this epoch is void. */
  drop(request: { address: Address; epoch: number }): Promise<void>;
  /** Evaluates a stored bundle in a sandbox. */
  inspect(request: { tenant: string; version: string; size: number }): Promise<Manifest>;
}

export interface MonitorApi {
  summary(request: object): Promise<FleetBody>;
}
