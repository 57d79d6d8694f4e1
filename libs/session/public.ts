/** How records look from outside: as tasks and as events. */

import { type Address, partsOf } from "../protocol/address.ts";
import type { SessionEvent, TaskBody, TaskStatus } from "../protocol/api.ts";
import type { Payload } from "../protocol/payload.ts";
import type { StoredRecord, TaskRecord } from "../protocol/records.ts";
import { type TaskKey, taskIdOf } from "../protocol/task-key.ts";
import { statusOf } from "./tasks.ts";

export function receiptOf(address: Address, key: TaskKey, trace: string, status: TaskStatus): TaskBody {
  const { agent, sessionId } = partsOf(address);
  return { task_id: taskIdOf(address, key), agent, session_id: sessionId, trace_id: trace, status };
}

/** The output stays encoded: each interface renders it in its own way. */
export function taskOf(address: Address, record: TaskRecord): TaskBody<Payload> {
  const body = receiptOf(address, record.key, record.trace, statusOf(record)) as TaskBody<Payload>;
  if (record.type !== "ended") return body;
  if (record.error) body.error = record.error;
  else body.output = record.data;
  if (record.usage) body.usage = record.usage;
  return body;
}

export interface EventParts {
  head: Omit<SessionEvent, "data">;
  /** The event's data: these fields, or an encoded `value`, or the fields with that value as `output`. */
  fields?: Record<string, unknown>;
  value?: Payload;
}

export function eventOf(address: Address, position: number, at: number, record: StoredRecord): EventParts | undefined {
  const head = (type: string, key?: TaskKey): EventParts["head"] => ({
    id: position,
    type,
    at: new Date(at).toISOString(),
    task_id: key && taskIdOf(address, key),
  });
  switch (record.type) {
    case "accepted":
      return { head: head("task.queued", record.key), fields: { trace_id: record.trace } };
    case "started":
      return { head: head("task.running", record.key), fields: { trace_id: record.trace, version: record.version } };
    case "paused":
    case "resumed":
      return { head: head(`task.${statusOf(record)}`, record.key), fields: { trace_id: record.trace } };
    case "signalled":
      return { head: head("session.signal"), fields: { name: record.name, sender: record.sender } };
    case "marked":
      return { head: head("session.checkpoint", record.key), fields: { label: record.label } };
    case "ended": {
      const fields = { trace_id: record.trace, error: record.error, usage: record.usage };
      return { head: head(`task.${statusOf(record)}`, record.key), fields, value: record.data };
    }
    case "emitted":
      return { head: head(record.name, record.key), value: record.data };
    case "restarted":
      return { head: head("output.retracted", record.key), fields: { from: record.from } };
    case "restored": {
      const { from, position } = record;
      return {
        head: head(from === undefined ? "session.rewound" : "session.forked"),
        fields: { from, event_id: position },
      };
    }
    case "woke":
      return { head: head("session.awake"), fields: { node: record.node, reason: record.reason } };
    case "hibernated":
      return { head: head("session.hibernated"), fields: { reason: record.reason } };
    default:
      return undefined;
  }
}
