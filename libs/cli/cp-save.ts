/** Writes what a model made to the user's own disk. Paths have a character for each byte. */

import { randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { chmod, lstat, mkdir, rename, rm, stat, symlink, utimes, writeFile } from "node:fs/promises";
import { dirname, sep } from "node:path";
import { pathError, splitPath } from "../protocol/file-path.ts";
import type { readTar } from "../transfer/tar-reader.ts";
import { PERMISSIONS } from "../transfer/tar-writer.ts";
import type { Progress } from "./cp-progress.ts";

const OWNER = 0o700;
const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

const raw = (path: string): Buffer => Buffer.from(path, "latin1");

export const orMissing = <Result>(lookUp: Promise<Result>): Promise<Result | undefined> =>
  lookUp.catch((error) => (error.code === "ENOENT" ? undefined : Promise.reject(error)));

let unfinished: Buffer | undefined;

// The handler stays until the draft is gone, since the signal may come twice.
for (const signal of SIGNALS) {
  process.on(signal, () => {
    if (unfinished) rmSync(unfinished, { force: true });
    process.removeAllListeners(signal).kill(process.pid, signal);
  });
}

/** Makes it under another name first. The rename replaces a link rather than follow it, and never replaces a folder. */
async function replace(path: string, make: (draft: Buffer) => Promise<void>): Promise<void> {
  const draft = raw(`${dirname(path)}/.dormouse-${randomUUID()}`);
  unfinished = draft;
  try {
    await make(draft);
    await rename(draft, raw(path));
  } catch (error) {
    await rm(draft, { force: true }).catch(() => {});
    // The draft's name would mean nothing to the user.
    if ((error as NodeJS.ErrnoException).syscall) Object.assign(error as Error, { dest: raw(path).toString() });
    throw error;
  } finally {
    unfinished = undefined;
  }
}

export const saveFile = (
  path: string,
  { mode, mtime, content }: { mode: number; mtime: number; content: AsyncIterable<Uint8Array> },
): Promise<void> =>
  replace(path, async (draft) => {
    await writeFile(draft, content, { flag: "wx", mode: mode & PERMISSIONS });
    await utimes(draft, new Date(), new Date(mtime));
  });

/** Gives whether it is new. */
async function ensureFolder(path: string, mode: number): Promise<boolean> {
  const stats = await orMissing(lstat(raw(path)));
  if (stats && !stats.isDirectory())
    throw pathError(path, `is a ${stats.isSymbolicLink() ? "link" : "file"} here, and a folder in the workspace`);
  if (!stats) await mkdir(raw(path), (mode & PERMISSIONS) | OWNER);
  return !stats;
}

export async function saveFolder(
  top: string,
  members: ReturnType<typeof readTar>,
  progress: Progress,
  mode = PERMISSIONS,
): Promise<void> {
  await ensureFolder(top, mode);
  // Nothing is written but into these, each of which has been seen to be a real folder.
  const folders = new Set([""]);
  const toLock: [path: string, mode: number][] = [];
  for await (const member of members) {
    const { path } = member;
    if (!folders.has(splitPath(path)[0]) || member.kind === "hardLink" || (sep !== "/" && path.includes(sep)))
      throw pathError(path, "has no safe place in the target");
    const local = `${top.replace(/\/+$/, "")}/${path}`;
    if (member.kind === "file") await saveFile(local, { ...member, content: progress.count(member.content) });
    else if (member.kind === "link") await replace(local, (draft) => symlink(raw(member.target), draft));
    else {
      if ((await ensureFolder(local, member.mode)) && (member.mode & OWNER) !== OWNER)
        toLock.push([local, member.mode]);
      folders.add(path);
    }
  }
  for (const [path, mode] of toLock.reverse()) await chmod(raw(path), (await stat(raw(path))).mode & mode);
}
