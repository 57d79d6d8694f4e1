import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rename, rm } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";

export function cacheDir(): string {
  const { DORMOUSE_CACHE_DIR, XDG_CACHE_HOME } = process.env;
  return resolve(DORMOUSE_CACHE_DIR || join(XDG_CACHE_HOME || join(homedir(), ".cache"), "dormouse"));
}

/**
 * The cache's folder `name`, which `fill` makes if it is missing. It appears by one rename, so no caller sees
 * half of it; when processes race, the first to finish wins.
 */
export async function cachedFolder(
  name: string,
  fill: (folder: string, scratch: string) => Promise<void>,
): Promise<string> {
  const folder = join(cacheDir(), name);
  if (existsSync(folder)) return folder;
  await mkdir(cacheDir(), { recursive: true });
  const scratch = await mkdtemp(`${folder}.partial-`);
  try {
    const staged = join(scratch, "staged");
    await mkdir(staged);
    await fill(staged, scratch);
    await rename(staged, folder);
  } catch (error) {
    if (!existsSync(folder)) throw error;
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
  return folder;
}
