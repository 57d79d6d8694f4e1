/** JSON for responses. Stored values that are JSON already go in as they are. */

import { bytesOf } from "../../libs/journal/blobs.ts";
import type { Address } from "../../libs/protocol/address.ts";
import type { SessionSummary } from "../../libs/protocol/api.ts";
import { isBlob, type Payload } from "../../libs/protocol/payload.ts";
import type { TaskRecord } from "../../libs/protocol/records.ts";
import type { BlobStore, SessionInfo } from "../../libs/protocol/store.ts";
import { type EventParts, taskOf } from "../../libs/session/public.ts";
import { toJsonText } from "../../libs/state/json.ts";

/** `object` must have at least one field. */
export const withField = (object: object, name: string, json: string): string =>
  `${JSON.stringify(object).slice(0, -1)},"${name}":${json}}`;

async function jsonOf(store: BlobStore, address: Address, payload: Payload): Promise<string> {
  const bytes = isBlob(payload) ? await bytesOf(store, address, payload) : payload;
  try {
    return toJsonText(bytes);
  } catch {
    // Only a sandbox that was broken into writes such bytes, and it must not end its session's event stream for good.
    return "null";
  }
}

export async function renderTask(store: BlobStore, address: Address, record: TaskRecord): Promise<string> {
  const { output, ...task } = taskOf(address, record);
  return output ? withField(task, "output", await jsonOf(store, address, output)) : JSON.stringify(task);
}

export async function renderEvent(
  store: BlobStore,
  address: Address,
  { head, fields, value }: EventParts,
): Promise<string> {
  const json = value && (await jsonOf(store, address, value));
  const data = fields && json ? withField(fields, "output", json) : (json ?? JSON.stringify(fields));
  return withField(head, "data", data);
}

export const summaryOf = (agent: string, sessionId: string, info: SessionInfo): SessionSummary => ({
  agent,
  session_id: sessionId,
  status: info.fault ? "faulty" : info.holder ? "awake" : info.archived ? "archived" : "hibernated",
  fault: info.fault,
  unfinished_tasks: info.unfinished,
  created_at: new Date(info.createdAt).toISOString(),
  updated_at: new Date(info.updatedAt).toISOString(),
  last_event_id: info.head,
});
