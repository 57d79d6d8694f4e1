/** The session core's interface: events in, commands out. It does no I/O and reads no clock. */

import type { TaskError } from "../protocol/api.ts";
import type { Dispatch, DispatchAnswer, Waiter } from "../protocol/fleet.ts";
import type { HttpRequest, TurnMessage } from "../protocol/guest.ts";
import type { Usage } from "../protocol/models.ts";
import type { Payload } from "../protocol/payload.ts";
import type {
  Accepted,
  Egressed,
  Ended,
  Filed,
  HibernationReason,
  JournalRecord,
  LogLevel,
  ResponsePart,
  Restartable,
  Restore,
  Snapshot,
  TaskIdentity,
  TurnRecord,
} from "../protocol/records.ts";
import type { FoundTask } from "../protocol/store.ts";
import type { TaskKey } from "../protocol/task-key.ts";
import type { Parcel } from "../protocol/workspace.ts";

/** Where a dispatch's answer goes. The core only hands it back. */
export type Caller = (answer: DispatchAnswer) => void;

export interface SandboxDeath {
  cause: "memory" | "blocked" | "crash";
  /** What the turn fails with if it is found guilty. */
  error: TaskError;
}

/** What the turn's version and the fleet allow it. */
export interface TurnRules {
  isIdempotent(method: string, url: string): boolean;
  calls: readonly string[];
  taskTokens: number;
  sessionTokens: number;
}

export type FilesEvent = { type: "files" } & (
  | { what: "record"; record: Filed | Restartable }
  /** Answers `unpack`, with the `data` of a `filed` or `restored` record, or with why there is none. */
  | { what: "unpacked"; key: TaskKey; data?: Uint8Array; error?: TaskError }
  /** Whether the code sandbox has background processes, and whether it may have changes that are in no record. */
  | { what: "busy"; busy: boolean; unsaved: boolean }
  /** Answers `save-files`. */
  | { what: "saved" }
  /** Answered by `connect`. */
  | { what: "connection"; ticket: number; record: Egressed }
);

export type Event =
  | FilesEvent
  /** `allNew`: the store has just said that it knows none of these tasks. */
  | { type: "dispatch"; dispatch: Dispatch; caller: Caller; allNew?: boolean; now: number }
  | { type: "looked-up"; query: number; found: FoundTask[] }
  | { type: "committed" }
  | { type: "sandbox-ready"; version: string; rules: TurnRules }
  /** Answers `alarm`. `isDeclared`: whether the agent's current version has a cron of this name for this session. */
  | { type: "time"; now: number; isDeclared: (name: string) => boolean }
  /** The turn has been paused for as long as `pause` asked. */
  | { type: "lingered"; now: number }
  | { type: "input-loaded"; key: TaskKey; bytes: Uint8Array }
  | { type: "spent"; usage: Usage }
  /** End the turn with this error, keeping its changes. */
  | { type: "interrupt"; error: TaskError }
  | { type: "guest"; message: TurnMessage }
  | { type: "response"; effect: number; part: ResponsePart }
  | { type: "sandbox-died"; death: SandboxDeath }
  /** The turn cannot go on, and its sandbox cannot be asked for its changes. */
  | { type: "turn-failed"; error: TaskError }
  /** Hibernate once every task has ended. */
  | { type: "hibernate"; reason: HibernationReason }
  /** Start no more turns, and let the session go after this one; with `now`, hand even that one on. */
  | { type: "drain"; now?: boolean };

export type Command =
  | { type: "look-up"; query: number; keys: TaskKey[] }
  /** There is something for `takeCommit`. A commit that nobody waits for may linger, to share a later one's sync. */
  | { type: "commit"; urgent: boolean }
  | { type: "answer"; caller: Caller; answer: DispatchAnswer }
  | { type: "result"; waiter: Waiter; ended: Ended<Payload> }
  /** `version` is set once the turn has begun: it stays on that one. */
  | { type: "find-sandbox"; task: Accepted; version: string | undefined; alone: boolean; ranMs: number }
  | { type: "run"; state: Uint8Array[]; stateVersion: number | undefined; history: TurnRecord[] }
  /** Stop the turn's clock, and report `lingered` unless it goes on within the time. */
  | { type: "pause"; lingerMs: number }
  | { type: "resume" }
  /** Ask the sandbox to end the turn; report `turn-failed` if it does not. */
  | { type: "interrupt"; error: TaskError }
  /** Report `time` at this time, in place of any earlier alarm. Infinity for none. */
  | { type: "alarm"; at: number }
  | { type: "load-input"; key: TaskKey; input: Payload }
  | { type: "deliver"; effect: number; part: ResponsePart }
  /** `abandoned`: the sandbox may still be running the turn, and its copy of the state is not to be trusted. */
  | { type: "leave-sandbox"; abandoned: boolean }
  /** `keyed`: add the effect's id as `Idempotency-Key`. */
  | { type: "fetch"; key: TaskKey; effect: number; request: HttpRequest; keyed: boolean }
  | { type: "abort-fetch"; effect: number }
  | { type: "unpack"; key: TaskKey; files: Parcel; restore: Restore | undefined }
  /** No sandbox's copy of the state or the files holds any longer. */
  | { type: "restored" }
  /** Store what background processes have written. */
  | { type: "save-files" }
  /** The connection's record is durable. */
  | { type: "connect"; ticket: number; refusal: string | undefined }
  | { type: "log"; task: TaskIdentity; level: LogLevel; text: string }
  /** Every task has ended. */
  | { type: "idle" }
  /** The lock is given up and the core is finished. */
  | { type: "released" };

export type Emit = (command: Command) => void;

export interface Commit {
  /** The position before the first record. */
  after: number;
  records: JournalRecord[];
  snapshot: Snapshot | undefined;
  unfinished: number;
  asleep: boolean;
  /** Undefined when it has not changed, and 0 for never. */
  wakeAt: number | undefined;
  newestStamp: number;
  first: boolean;
  release: boolean;
}
