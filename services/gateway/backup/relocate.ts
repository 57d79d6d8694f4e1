import { checkAddress, peerOf, tenantOf } from "../../../libs/protocol/address.ts";
import { DormouseError } from "../../../libs/protocol/errors.ts";
import type { Limits } from "../../../libs/protocol/limits.ts";
import type { StoredRecord } from "../../../libs/protocol/records.ts";
import type { Parcel } from "../../../libs/protocol/workspace.ts";

/** From where a session was exported to where it is imported. */
export interface Move {
  tenant: [from: string, to: string];
  origin: [from: number, to: number];
}

export function parcelIn(record: StoredRecord): Parcel | undefined {
  if (record.type === "accepted") return record.files;
  if (record.type === "posted") return "files" in record.purpose ? record.purpose.files : undefined;
  return record.type === "asked" && "files" in record.ask ? record.ask.files : undefined;
}

/** Rewrites, in place, the positions and addresses that a record names. */
export function relocate(record: StoredRecord, { tenant, origin }: Move, limits: Limits): void {
  const shift = origin[1] - origin[0];
  const parcel = parcelIn(record);
  if (parcel?.origin === origin[0]) parcel.origin = origin[1];
  if (record.type === "restarted") record.from += shift;
  // A fork's position is in the journal of another session.
  const point = record.type === "restored" ? record : record.type === "accepted" ? record.restore : undefined;
  if (point && point.from === undefined) point.position += shift;
  if (record.type !== "posted" || typeof record.to !== "string") return;
  checkAddress(record.to, limits);
  if (tenantOf(record.to) !== tenant[0]) throw new DormouseError("forbidden", "it has a message to another tenant");
  record.to = `${tenant[1]}.${peerOf(record.to)}`;
}
