/** Reads what `readImage` and `readInfo` in keys.lua give. */

import type { SessionImage, SessionInfo } from "../../libs/protocol/store.ts";

type Field = Buffer | null | undefined;
export type ImageReply = [origin: number, head: number, snapshot: Field[], entries: Buffer[]];
export type InfoReply = Field[];

const numberOf = (field: Field): number => Number(field?.toString());

export function imageOf([origin, head, [data, id, size], entries]: ImageReply): SessionImage {
  return { origin, head, entries, snapshot: id ? { id: id.toString(), size: numberOf(size) } : (data ?? undefined) };
}

export const infoOf = ([created, updated, epoch, head, unfinished, holder, busy]: InfoReply): SessionInfo => ({
  createdAt: numberOf(created),
  updatedAt: numberOf(updated),
  epoch: numberOf(epoch),
  head: numberOf(head),
  unfinished: numberOf(unfinished),
  busy: numberOf(busy) === 1,
  holder: holder?.toString(),
});
