/**
 * A program that maps a file and reads a page before it writes it moves none of the times that a signature has.
 * Mapping it does move its access time, so files that have been read since they last changed are hashed again.
 */

import type { Stats } from "node:fs";
import { inodeOf } from "./open-files.ts";

/** What each scan spends on them. Past it they are left to a thorough one. */
const AFFORDABLE_BYTES = 8 * 1024 * 1024;
/** Opening a file costs as much as hashing this. */
const BYTES_PER_FILE = 32 * 1024;
const OWNER_WRITES = 0o200;

/** `openForWriting`: by background processes, which may have mapped a file before it last changed. */
export const mayHaveBeenMapped = (stats: Stats, openForWriting: Set<string>): boolean =>
  stats.size > 0 &&
  (stats.mode & OWNER_WRITES) !== 0 &&
  (stats.atimeMs > stats.ctimeMs || (openForWriting.size > 0 && openForWriting.has(inodeOf(stats))));

export const areAffordable = (files: Stats[]): boolean =>
  files.reduce((sum, { size }) => sum + size + BYTES_PER_FILE, 0) <= AFFORDABLE_BYTES;
