import { isUnavailable } from "../bus/retry.ts";
import type { Address } from "../protocol/address.ts";
import type { BusyPolicy } from "../protocol/api.ts";
import { DormouseError } from "../protocol/errors.ts";
import type { Limits } from "../protocol/limits.ts";
import type { TaskRecord } from "../protocol/records.ts";
import type { Route, RouteRequest, RoutingApi } from "../protocol/routing.ts";
import { digestOf, freshTaskKey, taskKeyFor } from "../protocol/task-key.ts";
import { traceIdFrom } from "../protocol/trace.ts";
import { encodeInput } from "../state/input.ts";
import { needsBlob, putBlob } from "./blobs.ts";
import type { SessionStore } from "./load.ts";
import type { Submission } from "./submissions.ts";

/** Each move follows a failed wake, which takes a second. */
const MAX_MOVES = 16;

/** Sends a task by its route, and by another for as long as its worker turns out to be faulty or deleted. */
export async function sendRouted<Result>(
  routing: RoutingApi,
  request: RouteRequest,
  send: (route: Route) => Promise<Result>,
): Promise<Result> {
  let route = await routing.route(request);
  for (let moves = 0; ; moves++) {
    try {
      return await send(route);
    } catch (error) {
      if (!(error instanceof DormouseError) || isUnavailable(error) || request.session !== undefined) throw error;
      const next = await routing.reroute({ ...request, refusedBy: route.address, code: error.code });
      if (next.address === route.address) throw error;
      if (moves === MAX_MOVES) throw new DormouseError("unavailable", `${MAX_MOVES} workers in a row were faulty`);
      route = next;
    }
  }
}

export interface SkillTask {
  tenant: string;
  skill: string;
  session: string | undefined;
  input: unknown;
  busy: BusyPolicy | undefined;
  /** It holds for this skill and `session`. */
  idempotencyKey: string | undefined;
  traceparent: string | undefined;
}

interface Replies<Reply> {
  submit(submission: Omit<Submission, "waitMs">): Promise<Reply>;
  /** For a repeat that is answered from the journal. */
  found(address: Address, record: TaskRecord): Reply;
}

/** Sends a task from outside the fleet. */
export async function sendBySkill<Reply>(
  { routing, store, limits }: { routing: RoutingApi; store: SessionStore; limits: Limits },
  { tenant, skill, session, busy, idempotencyKey, ...task }: SkillTask,
  { submit, found }: Replies<Reply>,
): Promise<Reply> {
  const scope = JSON.stringify([tenant, skill, session]);
  const key = idempotencyKey === undefined ? freshTaskKey() : taskKeyFor(scope, idempotencyKey);
  const encoded = encodeInput(task.input, limits);
  const trace = traceIdFrom(task.traceparent);
  return sendRouted(routing, { tenant, key, skill, session }, async ({ address, forWorker }) => {
    const input = needsBlob(encoded) ? await putBlob(store, address, encoded) : encoded;
    try {
      return await submit({ address, key, trace, input, purpose: { kind: "task", busy, forWorker } });
    } catch (error) {
      if ((error as DormouseError).code !== "session_faulty") throw error;
      // A faulty session refuses repeats too, which their sender must not take for "never accepted".
      const [record] = await store.lookUp({ address, keys: [key] }).catch(() => []);
      if (!record || record === "deleted") throw error;
      if (record.inputHash === digestOf(encoded)) return found(address, record);
      throw new DormouseError("idempotency_conflict", "this idempotency key was already used with another input");
    }
  });
}
