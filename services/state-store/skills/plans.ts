import { assignWorker, noRoute } from "../../../libs/policy/workers.ts";
import { type Address, addressOf } from "../../../libs/protocol/address.ts";
import type { Refusal } from "../../../libs/protocol/errors.ts";
import type { Limits } from "../../../libs/protocol/limits.ts";
import { randomText } from "../../../libs/protocol/random.ts";
import type { Route, RouteRequest } from "../../../libs/protocol/routing.ts";
import type { StoreApi } from "../../../libs/protocol/store.ts";
import type { ReadStaff, ReadWorker } from "./staffs.ts";

/** `head` is the worker's when it was chosen. */
export type StoredRoute = (Route & { head?: number }) | { refusal: Refusal };

export interface Job extends RouteRequest {
  /** The worker that the task must leave. */
  replaces?: Address;
}

export interface Plan {
  route: StoredRoute;
  reason?: string;
}

export interface Candidates {
  isKnown: boolean;
  staffs: ReadStaff[];
}

/** Counts the task towards its worker's load, so that the next job of the batch sees it. */
export function planWorker(job: Job, { isKnown, staffs }: Candidates, limits: Limits): Plan {
  const { tenant, skill, caller, replaces } = job;
  for (const { workers } of replaces ? staffs : [])
    for (const worker of workers) if (worker.address === replaces) worker.status = "faulty";
  // Nobody can have guessed the id, so the session is no customer's.
  const addressFor = (agent: string): Address =>
    addressOf({ tenant, agent, sessionId: `worker-${randomText(12, "hex")}` }, limits);
  const choice = assignWorker(staffs, caller?.address, addressFor);
  if (!choice) return { route: { refusal: noRoute(skill, isKnown, staffs.length > 0) } };
  const { address, made, head = 0 } = choice.worker as ReadWorker;
  return { route: { address, forWorker: made || undefined, head }, reason: choice.reason };
}

/** Of several agents, the first that has a session of this id, or else the first. */
export async function planSession(
  { tenant, skill }: Job,
  sessionId: string,
  { isKnown, staffs }: Candidates,
  limits: Limits,
  store: Pick<StoreApi, "describe">,
): Promise<Plan> {
  const addresses = staffs.map(({ agent }) => addressOf({ tenant, agent, sessionId }, limits));
  const infos = addresses.length > 1 ? await Promise.all(addresses.map((address) => store.describe({ address }))) : [];
  const address = addresses[Math.max(0, infos.findIndex(Boolean))];
  return address
    ? { route: { address }, reason: "session_id" }
    : { route: { refusal: noRoute(skill, isKnown, false) } };
}
