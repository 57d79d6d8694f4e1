/** Artifacts expire by an upload that removes them. Its key tells it from users' tasks: a stored format. */

import type { StoredRecord } from "./records.ts";
import { stampOf, type TaskKey } from "./task-key.ts";

/** In place of a key's hash, and as long. */
const MARK = "expiry-of-artifacts---";

/** Of the task that expires the artifacts made before this time. */
export const expiryKey = (before: number): TaskKey => MARK + before.toString(36);

export const isExpiry = (key: TaskKey): boolean => key.startsWith(MARK);

/** The time before which this record says that artifacts have expired, or 0. */
export const expiredBefore = (record: StoredRecord): number =>
  record.type === "accepted" && record.upload && isExpiry(record.key) ? stampOf(record.key) : 0;
