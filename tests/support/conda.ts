/** Programs that tests take from PATH, or else from conda-forge into the private cache. */

import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { findOnPath } from "../../libs/local/programs.ts";
import { cacheDir, cachedFolder } from "../../libs/local/programs-cache.ts";

const missing = ({ title, program }) => `${title} is needed: put ${program} or micromamba on PATH`;

/** Why a test that needs the program may be skipped. Never one under CI, where `condaProgram` fails instead. */
export function condaSkipReason(wanted) {
  const obtainable =
    findOnPath(wanted.program) || findOnPath("micromamba") || existsSync(join(cacheDir(), wanted.package));
  return obtainable || process.env.CI ? undefined : missing(wanted);
}

/** The program's path. It must need no other file of its package. */
export async function condaProgram(wanted) {
  const onPath = findOnPath(wanted.program);
  if (onPath) return onPath;
  const cached = await cachedFolder(wanted.package, async (folder, scratch) => {
    if (!findOnPath("micromamba")) throw new Error(missing(wanted));
    const prefix = join(scratch, "prefix");
    const args = ["create", "-qy", "-p", prefix, "--override-channels", "-c", "conda-forge", wanted.package];
    await promisify(execFile)("micromamba", args);
    await copyFile(join(prefix, "bin", wanted.program), join(folder, wanted.program));
  });
  return join(cached, wanted.program);
}
