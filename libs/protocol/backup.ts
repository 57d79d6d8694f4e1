/** The state-store's calls for exports and imports. Each is idempotent. */

import type { Address } from "./address.ts";
import type { Payload } from "./payload.ts";
import { subjects } from "./subjects.ts";
import type { TaskKey } from "./task-key.ts";

export const BACKUP_SUBJECT = `${subjects.store}.backup`;

/** The fault of a session that is imported in the middle of its work. Agents' messages to it wait for its retry. */
export const RUNNING_AT_EXPORT = "it was at work when it was exported, so its tasks may have run in the old fleet";

export interface StagedEntry {
  end: number;
  packed: Uint8Array;
  keys: TaskKey[];
  /** It has only messages, which are still to be delivered. */
  undelivered: boolean;
}

/** One try at importing one session. What it stages expires unless it is finished. */
export interface Staging {
  address: Address;
  token: string;
}

/** What makes staged entries a session. */
export interface Arrival {
  /** Of the file. The session's timers and messages are held until this is released. */
  exportId: string;
  origin: number;
  head: number;
  entries: number;
  createdAt: number;
  updatedAt: number;
  newestStamp: number;
  unfinished: number;
  busy: boolean;
  /** 0 for never. */
  wakeAt: number;
  fault?: string;
  snapshot?: { position: number; data: Payload };
}

/** A session is there already. */
export interface Occupied {
  createdAt: number;
}

export interface BackupApi {
  /** A page of the outbox items that start with `prefix`, and Redis's time. The last page's cursor is "0". */
  scanOutbox(request: { partition: number; prefix: string; cursor: string }): Promise<{
    now: number;
    cursor: string;
    items: string[];
  }>;
  isInOutbox(request: { address: Address; end: number }): Promise<boolean>;
  /** The session that a message to a skill has been routed to. */
  routeOf(request: { tenant: string; key: TaskKey }): Promise<Address | null>;

  /** Gives the position at which the session can begin: `origin`, unless a deleted one has used later positions. */
  beginImport(request: { address: Address; origin: number }): Promise<{ origin: number } | Occupied>;
  /** With `arrival` the session appears, in the same script. */
  stage(request: Staging & { entries: StagedEntry[]; blobs: string[]; arrival?: Arrival }): Promise<Occupied | null>;
  dropStaged(request: Staging): Promise<void>;
  /** Lets some of the held timers and messages go, and gives how many remain. */
  release(request: { partition: number; tenant: string; exportId: string }): Promise<number>;
}
