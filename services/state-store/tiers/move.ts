import { isUnavailable } from "../../../libs/bus/retry.ts";
import { isBlob } from "../../../libs/protocol/payload.ts";
import type { Scripts } from "../scripts.ts";
import { CLAIM_MS, type Claim, underClaim } from "./claim.ts";
import { KEYS_KEPT_MS, type Keys, objectName, type Root } from "./format.ts";
import { hotJournal } from "./hot-journal.ts";
import { type Move, moveBlobs, unchangedSnapshot, uploadSnapshot } from "./move-blobs.ts";
import type { Objects } from "./objects.ts";
import { namesIn } from "./tidy.ts";
import { VolumeWriter } from "./volume-writer.ts";

const KEYS_AT_ONCE = 1000;
/** The least time until a session's next move: after one that went well, was held up by an old message, met an outage, or failed. */
const AGAIN_MS = { done: 300, stuck: 30_000, unavailable: 2000, failed: 60_000 };

/** Uploads the entries up to `through` that the archive lacks, then a root that leads to them all. */
async function writeRoot(move: Move, through: number, contents: Pick<Root, "snapshot" | "blobs">) {
  const { scripts, objects, place, mover, meta, earlier } = move;
  const put = (part: string, value: unknown) => objects.put(place, objectName(mover, part), value);
  // An import keeps a session's old times, but may deliver its old messages again, which its keys must hold off.
  const at = Math.max(Number(meta.updated), Number(meta.importedAt ?? 0));
  const writer = new VolumeWriter({ earlier, snapshotAt: Number(meta.snapshotAt ?? 0), at, put });
  const from = earlier?.head ?? place.origin;
  for await (const { entries, segment } of hotJournal(scripts, place.address, from, through))
    await writer.add(entries, segment);
  const root: Root = {
    ...(await writer.finish()),
    ...contents,
    head: Math.max(from, through),
    epoch: Number(meta.epoch),
    node: meta.node,
    attempt: meta.node === undefined ? undefined : Number(meta.attempt),
    newestStamp: Number(meta.newest ?? -1),
    madeAt: Date.now(),
    replaced: [],
  };
  if (earlier && place.root) {
    const named = new Set(namesIn(root));
    root.replaced = [place.root.name, ...namesIn(earlier).filter((name) => !named.has(name))];
  }
  return { root, size: (await put("root", root)).size };
}

async function archive(move: Move): Promise<void> {
  const { scripts, snapshot } = move;
  const { head = "", epoch = "", node = "", attempt = "" } = move.meta;
  const contents = { blobs: await moveBlobs(move), snapshot: await uploadSnapshot(move) };
  const { size } = await writeRoot(move, Number(head), contents);
  await underClaim(
    scripts,
    move,
    "swap-session",
    size,
    head,
    epoch,
    node,
    attempt,
    isBlob(snapshot) ? snapshot.id : "",
  );
}

/** Moves what comes before the snapshot of a session that stays. */
async function moveOlder(move: Move): Promise<void> {
  const { scripts, older, earlier, meta } = move;
  await moveBlobs(move);
  if (!older) return;
  const contents = { blobs: earlier?.blobs ?? [], snapshot: unchangedSnapshot(move) };
  const { root, size } = await writeRoot(move, older.end, contents);
  const oldest = root.sealed.find(({ end }) => end > Number(meta.forgotten ?? 0));
  await underClaim(scripts, move, "swap-older", size, older.end, older.digest, oldest ? oldest.at + KEYS_KEPT_MS : "");
}

/** Drops from Redis the task keys that sealed volumes have, once they need no longer hold off a repeat. */
async function forgetKeys(move: Move): Promise<void> {
  const { scripts, objects, place, meta, earlier } = move;
  // The last one may have been left half done.
  const volumes = earlier?.sealed.filter(({ end }) => end >= Number(meta.forgotten ?? 0)) ?? [];
  for (const [index, { end, at, keys }] of volumes.entries()) {
    if (at + KEYS_KEPT_MS > Date.now()) return;
    const left = (await objects.get<Keys>(place, keys)).map(([key]) => key);
    const next = volumes[index + 1];
    do {
      const some = left.splice(0, KEYS_AT_ONCE);
      const forgetAt = left.length > 0 ? 0 : next ? next.at + KEYS_KEPT_MS : "";
      await underClaim(scripts, move, "forget-keys", end, forgetAt, ...some);
    } while (left.length > 0);
  }
}

async function sweepKeys(scripts: Scripts, claim: Claim): Promise<void> {
  let cursor = "0";
  do cursor = String(await underClaim(scripts, claim, "sweep-keys", cursor));
  while (cursor !== "0");
}

/** Gives the growth that it has dealt with. */
async function carryOut(scripts: Scripts, objects: Objects, claim: Claim): Promise<number> {
  const { meta, place, older } = claim;
  if (place.origin > Number(meta.swept ?? 0)) await sweepKeys(scripts, claim);
  const hasOldKeys = !meta.archived && Number(meta.forgetAt) <= Date.now();
  if (!(meta.leaving || meta.grown || hasOldKeys)) return 0;
  const move: Move = { ...claim, scripts, objects, earlier: place.root && (await objects.root(place)) };
  if (meta.leaving) await archive(move);
  else if (meta.grown) await moveOlder(move);
  else await forgetKeys(move);
  return older?.hasMore ? 0 : Number(meta.grown ?? 0);
}

/** Does what a claimed session needs, and ends the claim. Nothing leaves Redis before object storage has it. */
export async function move(scripts: Scripts, objects: Objects, claim: Claim): Promise<void> {
  const { mover, place } = claim;
  const renew = (): Promise<unknown> => scripts.onOwner("renew-move", place.address, mover, CLAIM_MS).catch(() => {});
  const renewal = setInterval(renew, CLAIM_MS / 4);
  const end = (grown: number, againMs: number) => scripts.onOwner("end-move", place.address, mover, grown, againMs);
  try {
    const grown = await carryOut(scripts, objects, claim);
    // A stub has no claim to end.
    if (!claim.meta.leaving) await end(grown, claim.meta.stuck ? AGAIN_MS.stuck : AGAIN_MS.done);
  } catch (error) {
    await end(0, isUnavailable(error) ? AGAIN_MS.unavailable : AGAIN_MS.failed);
    throw error;
  } finally {
    clearInterval(renewal);
  }
}
