import type { Staff, Worker } from "../../../libs/policy/workers.ts";
import { digestOf } from "../../../libs/protocol/task-key.ts";
import type { Scripts } from "../scripts.ts";
import { agentsPrefix } from "../versions/keys.ts";

type WorkerReply = [address: Buffer, made: number, status: Buffer, load: number, activeAt: number, head: number];
type StaffReply = [Buffer, round: number, max: number, unseen: number, WorkerReply[], Buffer[], Buffer[]];

export interface ReadWorker extends Worker {
  head: number;
}

export interface ReadStaff extends Staff {
  workers: ReadWorker[];
  /** What write-routes.lua checks and clears. */
  basis: { agent: string; round: number; deleted: string[]; landed: string[] };
}

const workerOf = ([address, made, status, load, activeAt, head]: WorkerReply): ReadWorker => ({
  address: String(address),
  made: made === 1,
  status: String(status) as Worker["status"],
  load,
  activeAt,
  head,
});

/** The workers of the agents that have a skill, or of those of them that are `allowed`. */
export async function readStaffs(
  scripts: Scripts,
  tenant: string,
  skill: string,
  allowed: readonly string[] | undefined,
): Promise<{ isKnown: boolean; staffs: ReadStaff[] }> {
  const [count, replies] = await scripts.run<[number, StaffReply[]]>(
    "read-workers",
    agentsPrefix(tenant),
    digestOf(skill),
    allowed?.join(" ") ?? "*",
    Math.floor(Math.random() * 2 ** 30),
  );
  const staffs = replies.map(([name, round, max, unseen, workers, deleted, landed]) => {
    const agent = String(name);
    const basis = { agent, round, deleted: deleted.map(String), landed: landed.map(String) };
    return { agent, max, unseen, workers: workers.map(workerOf), basis };
  });
  return { isKnown: count > 0, staffs };
}
