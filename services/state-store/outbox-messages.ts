import { encodePublic } from "../../libs/journal/public-message.ts";
import { type Address, partsOf } from "../../libs/protocol/address.ts";
import { isBlob, type Payload } from "../../libs/protocol/payload.ts";
import type { Entry, StoredRecord } from "../../libs/protocol/records.ts";
import { publicSubjects } from "../../libs/protocol/subjects.ts";
import { type EventParts, eventOf, taskOf } from "../../libs/session/public.ts";
import { decodeValue } from "../../libs/state/value.ts";

const SUBJECTS: Partial<Record<StoredRecord["type"], (address: Address) => string>> = {
  ended: publicSubjects.results,
  emitted: publicSubjects.events,
  paused: publicSubjects.events,
  marked: publicSubjects.events,
  restarted: publicSubjects.events,
  restored: publicSubjects.lifecycle,
  woke: publicSubjects.lifecycle,
  hibernated: publicSubjects.lifecycle,
};

const LEAVING = new Set([...Object.keys(SUBJECTS), "posted"]);

export const leavesByOutbox = ({ type }: StoredRecord): boolean => LEAVING.has(type);

/** Its outbox has only results that go straight to their callers too. */
export const hasOnlyAwaitedResults = ({ records }: Entry): boolean =>
  records.every((record) => (record.type === "ended" ? record.awaited : !leavesByOutbox(record)));

/** A large value stays where it is: the message names the blob. */
function field(name: string, payload: Payload | undefined): object {
  if (payload === undefined) return {};
  if (isBlob(payload)) return { [`${name}_blob`]: payload };
  try {
    return { [name]: decodeValue(payload) ?? null };
  } catch {
    // Only a sandbox that was broken into writes such bytes, and it must not stop the outbox.
    return { [name]: null };
  }
}

export function outboxMessageOf(
  address: Address,
  position: number,
  at: number,
  record: StoredRecord,
): { subject: string; data: Uint8Array } | undefined {
  const subject = SUBJECTS[record.type]?.(address);
  if (!subject) return undefined;
  if (record.type === "ended") {
    const body = { ...taskOf(address, record), position, output: undefined, ...field("output", record.data) };
    return { subject, data: encodePublic(body, record.json) };
  }
  const { head, fields, value } = eventOf(address, position, at, record) as EventParts;
  const { agent, sessionId } = partsOf(address);
  const body = { ...head, agent, session_id: sessionId, data: fields, ...field("data", value) };
  return { subject, data: encodePublic(body, "json" in record && record.json) };
}
