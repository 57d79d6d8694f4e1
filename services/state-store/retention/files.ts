import { type FilePlan, NEVER, planFiles } from "../../../libs/policy/retention.ts";
import { agentPathOf } from "../../../libs/protocol/address.ts";
import { expiryKey } from "../../../libs/protocol/expiry.ts";
import { NO_INPUT } from "../../../libs/protocol/payload.ts";
import { randomText } from "../../../libs/protocol/random.ts";
import type { SessionInfo } from "../../../libs/protocol/store.ts";
import type { FileChange, PackOwner } from "../../../libs/protocol/workspace.ts";
import { PackWriter } from "../../../libs/workspace/packs.ts";
import { wrapParcel } from "../../../libs/workspace/parcel.ts";
import { sessionPrefix } from "../pack-store.ts";
import { announce } from "./events.ts";
import { fileHistory } from "./journal.ts";
import type { Reviewer, Reviewing } from "./reviews.ts";
import { removePacks } from "./uploads.ts";

const packsPrefix = (owner: PackOwner): string => `${sessionPrefix(owner)}packs/`;

/** Parcels of unfinished tasks, and what a turn has stored so far, are in no `filed` record yet. */
const mustWait = (info: SessionInfo | null): boolean => !!info && (info.unfinished > 0 || !!info.fault);

/** Only the session writes its manifest, so this is a task of its own, which runs between turns. */
async function expire(reviewer: Reviewer, owner: PackOwner, { before, paths }: NonNullable<FilePlan["expire"]>) {
  const { store, submissions } = reviewer;
  const { address, origin } = owner;
  const removals = paths.map((path): FileChange => [path, null]);
  const files = await wrapParcel(new PackWriter({ store, ...owner }), origin, removals);
  const task = { address, key: expiryKey(before), trace: randomText(16, "hex"), input: NO_INPUT };
  await submissions.submit({ ...task, purpose: { kind: "upload", files }, waitMs: 0 }).then(
    () => announce(reviewer, address, "artifacts.expired", "age", { count: paths.length }),
    // `not_found`: the session has just been deleted.
    (error) => (error.code === "not_found" ? undefined : Promise.reject(error)),
  );
}

/** Removes the packs that are not `kept`, unless the session has moved on from `head`. Gives when to try again. */
async function collect(reviewer: Reviewer, owner: PackOwner, head: number, kept: Set<string>): Promise<number> {
  const { store, storage, scripts, timing } = reviewer;
  const { address } = owner;
  const prefix = packsPrefix(owner);
  let againAt = NEVER;
  for await (const page of storage.list(prefix)) {
    const sizes = new Map<string, number>();
    for (const { key, size, storedAt } of page) {
      const pack = key.slice(prefix.length);
      if (kept.has(pack)) continue;
      if (storedAt + timing.graceMs <= timing.now) sizes.set(pack, size);
      else againAt = timing.now + timing.graceMs;
    }
    if (sizes.size === 0) continue;
    const removed = await removePacks(scripts, address, [...sizes.keys()], {
      isStillUnused: async () => (await store.describe({ address }))?.head === head,
      remove: (packs) => storage.remove(packs.map((pack) => prefix + pack)),
    });
    if (removed.length < sizes.size) againAt = timing.now + timing.graceMs;
    const bytes = removed.reduce((sum, pack) => sum + (sizes.get(pack) as number), 0);
    if (removed.length > 0)
      announce(reviewer, address, "packs.collected", "unreferenced", { count: removed.length, bytes });
    await reviewer.pace();
  }
  return againAt;
}

/** Expires a session's old artifacts, and removes the packs that nothing can name any more. */
export const reviewFiles: Reviewing = async (reviewer, address) => {
  const { store, storage, timing } = reviewer;
  const nextPass = timing.now + timing.everyMs;
  if (mustWait(await store.describe({ address }))) return nextPass;
  const opened = await store.open({ address });
  if (!opened) return NEVER;
  const { info, image } = opened;
  if (mustWait(info)) return nextPass;
  const owner = { address, origin: image.origin };
  if (await isEmpty(storage.list(packsPrefix(owner)))) return NEVER;

  const history = await fileHistory(reviewer, address, image);
  const agent = await store.getAgent({ agentPath: agentPathOf(address) });
  const plan = planFiles(agent?.manifest ?? {}, history, timing);
  const againAt = Math.min(plan.againAt, await collect(reviewer, owner, image.head, plan.kept));
  if (!plan.expire) return Math.max(nextPass, againAt);
  await expire(reviewer, owner, plan.expire);
  return Math.max(nextPass, Math.min(againAt, timing.now + timing.graceMs));
};

async function isEmpty(pages: AsyncIterable<unknown>): Promise<boolean> {
  for await (const _page of pages) return false;
  return true;
}
