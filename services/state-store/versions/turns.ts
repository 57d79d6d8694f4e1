/** Which versions unfinished turns are on. It is read from the sessions when it is needed, so commits keep no index of it. */

import { setTimeout as sleep } from "node:timers/promises";
import { loadFold } from "../../../libs/journal/load.ts";
import type { Address } from "../../../libs/protocol/address.ts";
import type { StoreApi } from "../../../libs/protocol/store.ts";
import type { TaskKey } from "../../../libs/protocol/task-key.ts";

const PAGE = 500;
/** For turns that have chosen their version to record it. */
const START_MS = 1000;

/** `starting` is the task for which a node may have chosen a version that is not on record yet. */
async function turnOf(store: StoreApi, address: Address): Promise<{ version?: string; starting?: TaskKey }> {
  const opened = await store.open({ address });
  if (!opened?.info.unfinished) return {};
  const { turn, nextTask } = await loadFold(store, address, opened.image);
  return turn ? { version: turn.version } : { starting: opened.info.holder ? nextTask?.key : undefined };
}

export const versionOfTurn = async (store: StoreApi, address: Address): Promise<string | undefined> =>
  (await turnOf(store, address)).version;

/** One session for each version that a turn is on. Not certain if a session cannot be read, or a turn is slow to start. */
export async function findTurns(
  store: StoreApi,
  agentPath: string,
  signal: AbortSignal,
): Promise<{ turns: Map<string, Address>; isCertain: boolean }> {
  const turns = new Map<string, Address>();
  const starts = new Map<Address, TaskKey>();
  let isCertain = true;

  async function visit(address: Address): Promise<TaskKey | undefined> {
    signal.throwIfAborted();
    const turn = await turnOf(store, address).catch(() => undefined);
    if (!turn) isCertain = false;
    if (turn?.version) turns.set(turn.version, address);
    return turn?.starting;
  }

  for (let after: string | undefined, more = true; more; ) {
    signal.throwIfAborted();
    const sessions = await store.listSessions({ agentPath, prefix: "", after, limit: PAGE });
    for (const { sessionId, info } of sessions) {
      const address = `${agentPath}.${Buffer.from(sessionId).toString("base64url")}`;
      const starting = info?.unfinished && (await visit(address));
      if (starting) starts.set(address, starting);
    }
    after = sessions.at(-1)?.sessionId;
    more = sessions.length === PAGE;
  }
  if (starts.size > 0) await sleep(START_MS);
  for (const [address, task] of starts) if ((await visit(address)) === task) isCertain = false;
  return { turns, isCertain };
}
