import { fateOf, NEVER } from "../../../libs/policy/retention.ts";
import { type Address, agentPathOf, partitionOf, partsOf } from "../../../libs/protocol/address.ts";
import { listIn } from "../../../libs/session/replay.ts";
import type { Scripts } from "../scripts.ts";
import { announce } from "./events.ts";
import { lastActivity } from "./journal.ts";
import type { Reviewing } from "./reviews.ts";

/** Those that a schedule or a wait is to wake. */
export async function haveSchedules(scripts: Scripts, addresses: Address[]): Promise<Set<Address>> {
  const groups = new Map<number, Address[]>();
  for (const address of addresses) listIn(groups, partitionOf(address, scripts.partitions)).push(address);
  const replies = [...groups].map(([partition, group]) =>
    scripts.onPartition<Buffer[]>("with-timers", partition, ...group),
  );
  return new Set((await Promise.all(replies)).flat().map(String));
}

/** Erases a session that has been idle for its agent's `deleteAfter`. */
export const reviewIdleness: Reviewing = async (reviewer, address) => {
  const { store, scripts, timing } = reviewer;
  const opened = await store.open({ address });
  if (!opened) return NEVER;
  const { info, image } = opened;
  const activeAt = (await lastActivity(reviewer, address, image)) ?? info.createdAt;
  const hasSchedule = (await haveSchedules(scripts, [address])).has(address);
  // Last, so that a deploy that has just dropped the retention is heeded.
  const agent = await store.getAgent({ agentPath: agentPathOf(address) });
  const session = { ...info, sessionId: partsOf(address).sessionId, activeAt, hasSchedule };
  const fate = fateOf(agent?.manifest ?? {}, session, timing);
  const details = { idle_ms: timing.now - activeAt };
  if (!fate.erase) {
    if (fate.reason) announce(reviewer, address, "session.kept", fate.reason, details);
    return fate.againAt ?? NEVER;
  }
  // Whatever has come since moved the head, and the next walk sees that as a change.
  if (await store.erase({ address, head: info.head }))
    announce(reviewer, address, "session.deleted", fate.reason, details);
  return NEVER;
};
