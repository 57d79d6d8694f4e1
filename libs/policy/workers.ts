/** Which worker takes a task that names a skill and no session. */

import type { Address } from "../protocol/address.ts";
import type { Refusal } from "../protocol/errors.ts";

export const DEFAULT_MAX_WORKERS = 16;

export interface Worker {
  address: Address;
  /** Routing made it, so it counts towards its agent's maximum. */
  made: boolean;
  status: "awake" | "hibernated" | "archived" | "faulty";
  /** Its unfinished tasks, and those on their way to it. */
  load: number;
  activeAt: number;
}

/** The workers of one agent that has the skill. */
export interface Staff {
  agent: string;
  max: number;
  workers: Worker[];
  /** How many more routing has made. Of a large staff only some are looked at. */
  unseen: number;
}

type WorkerChoice =
  | { reason: "awake" | "hibernated" | "archived" | "least_loaded" | "only_itself"; worker: Worker }
  | { reason: "new"; staff: Staff };

const READINESS = ["awake", "hibernated", "archived"];

const byPreference = (a: Worker, b: Worker): number =>
  a.load - b.load ||
  READINESS.indexOf(a.status) - READINESS.indexOf(b.status) ||
  // Free work goes to the warmest, so that the others can sleep. A queue goes behind the turn that began first.
  (a.load === 0 ? b.activeAt - a.activeAt : a.activeAt - b.activeAt);

const isSound = ({ status }: Worker): boolean => status !== "faulty";

const madeOf = ({ workers }: Staff): Worker[] => workers.filter((worker) => worker.made && isSound(worker));

/** After the maximum is lowered, the same few go on, and the rest get nothing more. */
function candidatesOf(staff: Staff): Worker[] {
  const made = madeOf(staff);
  if (made.length > staff.max) made.sort((a, b) => (a.address < b.address ? -1 : 1)).length = staff.max;
  return [...staff.workers.filter((worker) => !worker.made && isSound(worker)), ...made];
}

function chooseWorker(staffs: Staff[], caller?: Address): WorkerChoice | undefined {
  let best: Worker | undefined;
  let itself: Worker | undefined;
  for (const worker of staffs.flatMap(candidatesOf)) {
    if (worker.address === caller) itself = worker;
    else if (!best || byPreference(worker, best) < 0) best = worker;
  }
  if (best?.load === 0) return { reason: best.status as Exclude<Worker["status"], "faulty">, worker: best };
  const staff = staffs.find((staff) => madeOf(staff).length + staff.unseen < staff.max);
  if (staff) return { reason: "new", staff };
  return best ? { reason: "least_loaded", worker: best } : itself && { reason: "only_itself", worker: itself };
}

/**
 * Gives the task to the best worker, and counts it in `staffs` for the next choice. `caller` is the session that sends
 * it, and `addressFor` names a new worker. Undefined if no worker is sound and none may be made.
 */
export function assignWorker(
  staffs: Staff[],
  caller: Address | undefined,
  addressFor: (agent: string) => Address,
): { worker: Worker; reason: WorkerChoice["reason"] } | undefined {
  const choice = chooseWorker(staffs, caller);
  if (choice?.reason !== "new") {
    if (choice) choice.worker.load++;
    return choice;
  }
  const { agent, workers } = choice.staff;
  const worker: Worker = { address: addressFor(agent), made: true, status: "hibernated", load: 1, activeAt: 0 };
  workers.push(worker);
  return { worker, reason: "new" };
}

/** Why a task has nowhere to go: no agent has the skill, none that has it may be reached, or they have no worker. */
export function noRoute(skill: string, isKnown: boolean, isAllowed: boolean): Refusal {
  const name = `the skill ${JSON.stringify(skill)}`;
  if (!isKnown) return { code: "unknown_skill", message: `no deployed agent has ${name}` };
  return isAllowed
    ? { code: "no_worker", message: `no sound worker has ${name}, and workers.max allows no new one` }
    : { code: "forbidden", message: `the agent may not reach any that has ${name}: add one to its \`calls\` list` };
}
