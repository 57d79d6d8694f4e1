/** The journal's records: a stored format. Bulk goes in a field named `data`, which becomes a blob when large. */

import type { Address } from "./address.ts";
import type { BusyPolicy, TaskError, TokenUsage } from "./api.ts";
import type { Cron } from "./cron.ts";
import type { Usage } from "./models.ts";
import type { Payload } from "./payload.ts";
import type { TaskKey } from "./task-key.ts";
import type { Parcel, Piece, WorkspaceSnapshot } from "./workspace.ts";

/** Enough to answer for a task from any one of its records. */
export interface TaskIdentity {
  key: TaskKey;
  trace: string;
  inputHash: string;
  /** Published as JSON, so its result is JSON too. */
  json?: true;
}

/** The effect that is waiting for a task's result. */
export interface CallSite {
  peer: string;
  key: TaskKey;
  effect: number;
  depth: number;
}

/** All of a session's past that a fork or a rewind brings back, but for its files. */
export interface Memento {
  /** One encoded value. A session that has had no turn has none. */
  state?: Uint8Array;
  stateVersion: number;
  restarts: WorkspaceSnapshot["restarts"];
}

/** The `data` of a `restored` record, as MessagePack. `files` is as the `data` of a `filed` one. */
export type Restoration = Memento & { files: Uint8Array };

/** Makes an upload replace the whole workspace, and the state too. */
export interface Restore {
  /** They hold a `Memento` as MessagePack. */
  memento: Piece[];
  /** The point in the journal, which is that of the session `from` for a fork. */
  position: number;
  from?: string;
}

/** Of an agent that names none, and of a state that no record gives one. */
export const FIRST_STATE_VERSION = 1;

/** What a message to a session is for. For `cancel`, `answer` and `probe`, its key is that of the task it is about. */
export type Purpose =
  /**
   * In a `posted` record, `files` lie among the sender's packs: the courier copies them.
   * `forWorker`: routing made the session, so one that has been deleted since, whoever has its id now, refuses the task.
   */
  | { kind: "task"; busy?: BusyPolicy; caller?: CallSite; files?: Parcel; forWorker?: true }
  /** A task that needs no turn: it ends once its files are in the workspace. */
  | { kind: "upload"; files: Parcel; restore?: Restore }
  | { kind: "signal"; name: string; sender: string }
  /** `caller` is answered if the cancel overtakes its call. `cycle` names the agents that wait for each other. */
  | { kind: "cancel"; caller?: CallSite; cycle?: string }
  | { kind: "answer"; effect: number; error?: { code: string; message: string } }
  | { kind: "probe"; origin: CallSite; path: string[] }
  /** From a deploy: a cron that the agent declares. */
  | { kind: "schedule"; name: string; at: number; cron: Cron };

export interface Accepted extends TaskIdentity {
  type: "accepted";
  input: Payload;
  caller?: CallSite;
  /** The schedule that made the task, and its next run if it has one. */
  schedule?: { name: string; next?: number };
  /** Put into the workspace when the task's turn comes. */
  files?: Parcel;
  upload?: true;
  restore?: Restore;
}

/** The turn has nothing to do but wait. `ranMs` is its running time so far. */
export interface Paused extends TaskIdentity {
  type: "paused";
  ranMs: number;
}

export interface Resumed extends TaskIdentity {
  type: "resumed";
}

export interface Signalled<Data = Uint8Array> extends TaskIdentity {
  type: "signalled";
  name: string;
  sender: string;
  data: Data;
}

export interface Schedule<Data = Uint8Array> {
  name: string;
  at: number;
  cron?: Cron;
  /** By the agent's definition rather than by a turn. */
  declared?: true;
  /** The input of its tasks. */
  data: Data;
}

export interface Started extends TaskIdentity {
  type: "started";
  version: string;
}

export interface Ended<Data = Uint8Array> extends TaskIdentity {
  type: "ended";
  data?: Data;
  error?: TaskError;
  usage?: TokenUsage;
  /** Of the state from here on, where the turn has changed that. */
  stateVersion?: number;
  /** A caller was waiting at a gateway, and is given the result directly. */
  awaited?: true;
}

/** The records that are found by their key. */
export type TaskRecord = Accepted | Started | Paused | Resumed | Ended<Payload> | Signalled<Payload>;

/** The step that something happened in, as `<name>#<occurrence>`; empty outside steps. */
export type Scope = string;

export interface Requested<Data = Uint8Array> {
  type: "requested";
  effect: number;
  scope: Scope;
  method: string;
  url: string;
  hash: string;
  /** May be sent again after the loss of a node. */
  safe: boolean;
  /** The body is the first `keep[0]` bytes of the last body sent to this route, `data`, then its last `keep[1]`. */
  keep?: [number, number];
  data?: Data;
}

export type Callee = { agent: string } | { skill: string };

/** An effect that the session itself answers. `until` is a time. */
export type Ask =
  | { kind: "sleep"; until: number }
  | { kind: "signal"; name: string; until?: number }
  | { kind: "receive"; until?: number }
  /** A call is answered with the task's output, and a send with its ids once it is accepted. */
  | ({ kind: "call" | "send"; session?: string; busy?: BusyPolicy; files?: Parcel } & Callee)
  /** Answered once it is durable itself: the intent of a step that reaches the world without the journal. */
  | { kind: "sync" };

export interface Asked {
  type: "asked";
  effect: number;
  scope: Scope;
  hash: string;
  ask: Ask;
}

/** Stands for the session that routing chooses for a message's key. */
export interface SkillTarget {
  skill: string;
  session?: string;
  /** The agents that may be chosen. With none, a task that has not been routed yet never is. */
  agents: readonly string[];
}

/** A message to another session. It stays in the outbox until that one's receipt. */
export interface Posted<Data = Uint8Array> {
  type: "posted";
  to: Address | SkillTarget;
  key: TaskKey;
  trace: string;
  purpose: Purpose;
  /** The effect that hears of a refusal, and, for a send, of the receipt. */
  site?: CallSite;
  data?: Data;
}

export interface ResponsePart<Data = Uint8Array> {
  head?: { status: number; statusText: string; headers: [string, string][] };
  data?: Data;
  done?: true;
  error?: { code: string; message: string };
  /** The signal or task that a wait is answered with, and that one's sender or id. */
  offer?: TaskKey;
  from?: string;
}

/** The `error.code` of a part that ends a wait at its time-out. */
export const TIMED_OUT = "timed_out";

/** The `error.code` of a part that ends an effect with an unknown outcome. Its `message` is the route that is closed. */
export const OUTCOME_UNKNOWN = "outcome_unknown";

export type LogLevel = "debug" | "info" | "warn" | "error";

/** What a sandbox reports of a turn, in the order in which the turn's code met it. */
export type GuestRecord<Data = Uint8Array> =
  /** The seed of the turn's random numbers. */
  | { type: "seeded"; seed: Uint8Array }
  /** Clock readings as pairs of a time and how often it was read. */
  | { type: "read"; scope: Scope; clock: number[] }
  | { type: "fired"; timer: number }
  /** The code was given the next part of this effect's response. */
  | { type: "seen"; effect: number }
  /** `data` is the step's result, or its error if it `threw`. */
  | { type: "stepped"; step: Scope; threw?: true; data: Data }
  /** The node adds the task's `key` and `json`. */
  | { type: "emitted"; scope: Scope; name: string; data: Data; key?: TaskKey; json?: true }
  | { type: "logged"; scope: Scope; level: LogLevel; text: string }
  | { type: "resolved"; scope: Scope; route: string }
  /** A checkpoint. `data` and `stateVersion` are what the turn would store if it ended here. */
  | { type: "marked"; scope: Scope; label: string; key?: TaskKey; data?: Data; stateVersion?: number }
  | ({ type: "scheduled"; scope: Scope } & Schedule<Data>)
  | { type: "unscheduled"; scope: Scope; name: string };

export type Responded<Data = Uint8Array> = { type: "responded"; effect: number } & ResponsePart<Data>;

/** What a replay reads. */
export type TurnRecord<Data = Uint8Array> = GuestRecord<Data> | Requested<Data> | Asked | Responded<Data>;

/** The code has read the task that this `receive` was answered with. Unless it is replied to, it ends as the turn does. */
export interface Took {
  type: "took";
  effect: number;
}

/** `data` is `FileChange[]` as MessagePack. It is kept or lost together with the end of the effect that made it. */
export interface Filed<Data = Uint8Array> {
  type: "filed";
  /** It was read from the sandbox, so it may hold part of the work of any command but this one. 0 is none. */
  collectedFor?: number;
  data: Data;
}

/** A background process to start again in each new sandbox. `data` is its `Launch` as MessagePack; without, it is stopped. */
export interface Restartable<Data = Uint8Array> {
  type: "restartable";
  name: string;
  data?: Data;
}

/** A code sandbox has asked for a connection. An allowed one is made only once this is durable. */
export interface Egressed {
  type: "egressed";
  /** `CONNECT` for a tunnel. */
  method: string;
  /** `host:port` for a tunnel, and otherwise a URL without its query. */
  target: string;
  /** Why it was refused. */
  refusal?: string;
}

export type HibernationReason = "idle" | "agent" | "request" | "capacity" | "drain" | "waiting" | "memory";

export type JournalRecord<Data = Uint8Array> =
  | Accepted
  | Started
  | Paused
  /** The paused turn has left its sandbox. `until` is when one of its own timers falls due. */
  | { type: "suspended"; until?: number }
  | Resumed
  | Took
  /** The turn is to end with this error, as soon as its changes can be had. */
  | { type: "interrupted"; error: TaskError }
  | Signalled<Data>
  | Posted<Data>
  | Filed<Data>
  | Restartable<Data>
  | Egressed
  | ({ type: "restored"; data: Data } & Omit<Restore, "memento">)
  | { type: "spent"; usage: Usage }
  /** A schedule's run made no task. Without `next` the schedule is over. */
  | { type: "rescheduled"; name: string; next?: number }
  | TurnRecord<Data>
  /** A cut response is fetched anew: all that the turn reported from position `from` on is void. */
  | { type: "restarted"; key: TaskKey; effect: number; from: number }
  /** A difference of the state. It counts once the turn's `ended` follows. */
  | { type: "changed"; data: Data }
  | Ended<Data>
  | { type: "woke"; node: string; reason?: string }
  | { type: "hibernated"; reason: HibernationReason };

export type StoredRecord = JournalRecord<Payload>;

/** The records of one commit. Positions count a session's records from 1, and are never used twice. */
export interface Entry {
  /** The position before the first record. */
  after: number;
  at: number;
  records: StoredRecord[];
}

/** What a session's records add up to, between two turns. */
export interface Snapshot {
  position: number;
  /** An encoded value, then its differences. */
  state: Uint8Array[];
  inbox: Accepted[];
  /** The last body sent to each recent route. */
  requests: [string, Uint8Array][];
  signals: Signalled[];
  schedules: Schedule[];
  tokens: number;
  stateVersion?: number;
  workspace?: WorkspaceSnapshot;
}

const TASK_RECORDS = new Set<string>(["accepted", "started", "paused", "resumed", "ended", "signalled"]);

export const isTaskRecord = (record: StoredRecord): record is TaskRecord => TASK_RECORDS.has(record.type);

export const dataOf = <Data>(record: JournalRecord<Data>): Data | undefined => (record as { data?: Data }).data;

/** The record's bulk, whichever field it is in. */
export const payloadOf = (record: StoredRecord): Payload | undefined =>
  record.type === "accepted" ? record.input : dataOf(record);
