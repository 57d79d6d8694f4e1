/** The journal's records: a stored format. Bulk goes in a field named `data`, which becomes a blob when large. */

import type { TaskError } from "./api.ts";
import type { Payload } from "./payload.ts";
import type { TaskKey } from "./task-key.ts";

/** Enough to answer for a task from any one of its records. */
export interface TaskIdentity {
  key: TaskKey;
  trace: string;
  inputHash: string;
  /** Published as JSON, so its result is JSON too. */
  json?: true;
}

export interface Accepted extends TaskIdentity {
  type: "accepted";
  input: Payload;
}

export interface Started extends TaskIdentity {
  type: "started";
  version: string;
}

export interface Ended<Data = Uint8Array> extends TaskIdentity {
  type: "ended";
  data?: Data;
  error?: TaskError;
}

export type TaskRecord = Accepted | Started | Ended<Payload>;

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

export interface ResponsePart<Data = Uint8Array> {
  head?: { status: number; statusText: string; headers: [string, string][] };
  data?: Data;
  done?: true;
  error?: { code: string; message: string };
}

/** The `error.code` of a part that ends an effect with an unknown outcome. */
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
  | { type: "resolved"; scope: Scope; route: string };

export type Responded<Data = Uint8Array> = { type: "responded"; effect: number } & ResponsePart<Data>;

/** What a replay reads. */
export type TurnRecord<Data = Uint8Array> = GuestRecord<Data> | Requested<Data> | Responded<Data>;

export type HibernationReason = "idle" | "agent" | "request" | "capacity" | "drain";

export type JournalRecord<Data = Uint8Array> =
  | Accepted
  | Started
  | TurnRecord<Data>
  /** A cut response is fetched anew: all that the turn reported from position `from` on is void. */
  | { type: "restarted"; key: TaskKey; effect: number; from: number }
  /** A difference of the state. It counts once the turn's `ended` follows. */
  | { type: "changed"; data: Data }
  | Ended<Data>
  | { type: "woke"; node: string }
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
}

export const isTaskRecord = (record: StoredRecord): record is TaskRecord =>
  record.type === "accepted" || record.type === "started" || record.type === "ended";

export const dataOf = <Data>(record: JournalRecord<Data>): Data | undefined => (record as { data?: Data }).data;
