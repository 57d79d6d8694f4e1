/** What tells, without reading a file, that it is still as its entry says. */

import type { Stats } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { FileEntry } from "../protocol/workspace.ts";

/** The kernel stamps files by a clock that moves every 10 ms at worst, so a second write may leave the same stamp. */
const TICK_MS = 20;
/** From this size, waiting for the clock costs less than hashing again. */
export const WORTH_WAITING_BYTES = 16 * 1024 * 1024;

export type Signature = Pick<Stats, "ino" | "size" | "mtimeMs" | "ctimeMs">;

const signatures = new WeakMap<FileEntry, Signature>();

export const signatureOf = ({ ino, size, mtimeMs, ctimeMs }: Signature): Signature => ({ ino, size, mtimeMs, ctimeMs });

export const isSameSignature = (a: Signature | undefined, b: Signature): boolean =>
  a !== undefined && a.ctimeMs === b.ctimeMs && a.mtimeMs === b.mtimeMs && a.size === b.size && a.ino === b.ino;

export const isUnchanged = (entry: FileEntry, stats: Stats): boolean => isSameSignature(signatures.get(entry), stats);

/** The content was as the entry says from `knownAt`. If it changed just before, it gets no signature and is read again. */
export function sign(entry: FileEntry, stats: Signature, knownAt: number): void {
  if (stats.ctimeMs + TICK_MS < knownAt) signatures.set(entry, signatureOf(stats));
  else signatures.delete(entry);
}

export async function untilTrusted({ ctimeMs }: Signature): Promise<void> {
  const wait = Math.min(TICK_MS, ctimeMs + TICK_MS - Date.now());
  if (wait >= 0) await sleep(wait + 3);
}
