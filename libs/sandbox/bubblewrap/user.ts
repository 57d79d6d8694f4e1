import { createHash, randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { chmod, cp, mkdir, readdir, realpath, rename, rm, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { NOBODY } from "../inside.ts";

/** Only root can write here, and no cleaner empties it under a running node, as one may /tmp. */
const PUBLIC_COPIES = "/var/cache/dormouse";
const OTHERS_READ = 0o004;
const OTHERS_EXECUTE = 0o001;

/** Whom to launch bubblewrap as, if not ourselves. Launched by root, its guest would be the host's root. */
export const sandboxUser = process.geteuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;

async function othersCanEnter(dir: string): Promise<boolean> {
  if (((await stat(dir)).mode & OTHERS_EXECUTE) === 0) return false;
  return dir === "/" || othersCanEnter(dirname(dir));
}

/**
 * A path by which the sandbox's user can reach this program, library or folder of them: its own, or that of a public copy.
 * A descriptor would not do, since bubblewrap resolves it to a path before it binds it.
 */
export async function reachablePath(file: string): Promise<string> {
  const path = await realpath(file);
  if (!sandboxUser) return path;
  const { mode, ino, size, mtimeMs } = await stat(path);
  if (mode & OTHERS_READ && (await othersCanEnter(dirname(path)))) return path;

  const identity = createHash("sha256").update(`${path} ${ino} ${size} ${mtimeMs}`).digest("hex").slice(0, 16);
  const copy = join(PUBLIC_COPIES, `${identity}-${basename(path)}`);
  if (existsSync(copy)) return copy;
  const partial = `${copy}.${randomUUID()}`;
  await mkdir(PUBLIC_COPIES, { recursive: true });
  await cp(path, partial, { recursive: true, dereference: true });
  const contents = (await stat(partial)).isDirectory() ? await readdir(partial, { recursive: true }) : [];
  for (const each of [PUBLIC_COPIES, partial, ...contents.map((name) => join(partial, name))]) await chmod(each, 0o755);
  await rename(partial, copy).catch(async (error) => {
    await rm(partial, { recursive: true });
    // Another node has just made the same folder.
    if (!existsSync(copy)) throw error;
  });
  return copy;
}
