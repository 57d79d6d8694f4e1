/** Packs are named by their content, so one can be put again just as it is removed. Redis lets only one of the two happen. */

import { within } from "../../../libs/bus/retry.ts";
import type { Address } from "../../../libs/protocol/address.ts";
import { DormouseError } from "../../../libs/protocol/errors.ts";
import type { PackStore } from "../../../libs/protocol/workspace.ts";
import type { Scripts } from "../scripts.ts";

/** A removal that has not been sent by then is not sent at all. */
const SEND_WITHIN_MS = 60_000;
/** For a removal whose answer never came. S3 refuses a request 15 minutes after it was signed. */
const BARRED_MS = SEND_WITHIN_MS + 16 * 60_000;

export function notingUploads(packs: PackStore, scripts: Scripts, { graceMs }: { graceMs: number }): PackStore {
  return {
    ...packs,
    async putPack(request) {
      if (await scripts.onOwner<number>("note-upload", request.address, request.pack, graceMs))
        return packs.putPack(request);
      throw new DormouseError("unavailable", "an unused copy of these bytes is being removed from storage");
    },
  };
}

export interface Removal {
  /** Asked once the packs can no longer be put. */
  isStillUnused(): Promise<boolean>;
  remove(packs: string[]): Promise<void>;
}

/** Removes those of up to a page of packs that nobody has put within the grace, and gives them. */
export async function removePacks(
  scripts: Scripts,
  address: Address,
  packs: string[],
  { isStillUnused, remove }: Removal,
): Promise<string[]> {
  const isInTime = within(SEND_WITHIN_MS);
  const barred = (await scripts.onOwner<Buffer[]>("begin-removal", address, BARRED_MS, ...packs)).map(String);
  if (barred.length === 0) return [];
  const mayGo = (await isStillUnused().catch(() => false)) && isInTime();
  if (mayGo) await remove(barred);
  await scripts.onOwner("finish-removal", address, ...barred);
  return mayGo ? barred : [];
}
