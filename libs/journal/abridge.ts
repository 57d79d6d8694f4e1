/**
 * A short turn's entry would name its task three times, in a third of its bytes. So as stored, a task's record has no
 * `key`, `trace` or `inputHash` where they are those of the task record before it in the entry.
 */

import { type Entry, isTaskRecord, type StoredRecord, type TaskRecord } from "../protocol/records.ts";

export function abridge({ after, at, records }: Entry): Entry {
  let last: TaskRecord | undefined;
  const abridged = records.map((record) => {
    if (!isTaskRecord(record)) return record;
    const same = last?.key === record.key && last.trace === record.trace && last.inputHash === record.inputHash;
    last = record;
    return same ? { ...record, key: undefined, trace: undefined, inputHash: undefined } : record;
  });
  return { after, at, records: abridged as StoredRecord[] };
}

/** Fills in a decoded entry, in place. */
export function restore(entry: Entry): Entry {
  let last: TaskRecord | undefined;
  for (const record of entry.records) {
    if (!isTaskRecord(record)) continue;
    if (last && record.key === undefined) {
      record.key = last.key;
      record.trace = last.trace;
      record.inputHash = last.inputHash;
    }
    last = record;
  }
  return entry;
}
