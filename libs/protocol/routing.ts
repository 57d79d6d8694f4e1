/** The state-store's calls that find the session for a task which names a skill. Each is idempotent. */

import type { Address } from "./address.ts";
import type { Refusal } from "./errors.ts";
import { subjects } from "./subjects.ts";
import type { TaskKey } from "./task-key.ts";

export const ROUTING_SUBJECT = `${subjects.store}-routing`;
/** For any program. No stream keeps it. */
export const skillSubject = (tenant: string): string => `dormouse.skills.${tenant}`;
export const MAX_SKILL_LENGTH = 128;

export const WORKER_GONE: Refusal = { code: "no_worker", message: "the task's worker has been deleted" };

export interface RouteRequest {
  tenant: string;
  /** The task's key in whichever session it goes to. The same key gets the same route. */
  key: TaskKey;
  skill: string;
  session?: string;
  /** For an agent's task. It `waits` for the answer, and may reach only these agents. */
  caller?: { address: Address; agents: readonly string[]; waits: boolean };
}

export interface Route {
  address: Address;
  /** Routing made the session. */
  forWorker?: true;
}

export interface RoutingApi {
  /** Resolves once the route is durable. */
  route(request: RouteRequest): Promise<Route>;
  /** `refusedBy` has refused the task. Gives another route only if that session has not accepted it, and now never will. */
  reroute(request: RouteRequest & { refusedBy: Address; code: Refusal["code"] }): Promise<Route>;
}
