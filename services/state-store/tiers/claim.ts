import type { Address } from "../../../libs/protocol/address.ts";
import { DormouseError } from "../../../libs/protocol/errors.ts";
import type { Payload } from "../../../libs/protocol/payload.ts";
import { type Field, snapshotOf } from "../replies.ts";
import type { Scripts } from "../scripts.ts";
import { newMover, objectName, type Place } from "./format.ts";

/** After this long without a renewal, any state-store takes the session over. */
export const CLAIM_MS = 6000;

type Reply = [meta: Buffer, snapshot: Field[], older?: [end: number, digest: Buffer, more: number]];

/** A session as it was when one mover got the sole right to move its parts out of Redis. Its turns go on meanwhile. */
export interface Claim {
  mover: string;
  place: Place;
  /** Its hash: see keys.lua and stubs.lua. `leaving` and `grown` are there only if they call for a move. */
  meta: Record<string, string | undefined>;
  snapshot: Payload | undefined;
  snapshotIsFinal: boolean;
  /** The last of the segments that may move while the session stays. */
  older: { end: number; digest: Buffer; hasMore: boolean } | undefined;
}

export const overtaken = (): DormouseError =>
  new DormouseError("unavailable", "the session changed while it was moved");

export async function claimMove(scripts: Scripts, address: Address): Promise<Claim | null> {
  const mover = newMover();
  const reply = await scripts.onOwner<Reply | null>("claim-move", address, mover, CLAIM_MS);
  if (!reply) return null;
  const [json, snapshot, older] = reply;
  const meta = JSON.parse(json.toString());
  const root = meta.root && { name: objectName(meta.root, "root"), size: Number(meta.rootSize) };
  return {
    mover,
    meta,
    place: { address, origin: Number(meta.origin ?? 0), root },
    snapshot: snapshotOf(snapshot),
    snapshotIsFinal: Boolean(snapshot[3]),
    older: older && { end: older[0], digest: older[1], hasMore: older[2] > 0 },
  };
}

/** Runs a script that does nothing, and gives nil, once the claim is lost or the session has changed. */
export async function underClaim<Result>(
  scripts: Scripts,
  { place, mover }: Claim,
  name: string,
  ...args: (string | number | Buffer)[]
): Promise<Result> {
  const reply = await scripts.onOwner<Result | null>(name, place.address, mover, ...args);
  if (reply === null) throw overtaken();
  return reply;
}
