import { execFile } from "node:child_process";
import { rm } from "node:fs/promises";
import { promisify } from "node:util";
import { findOnPath } from "../../libs/local/programs.ts";

/** Puts Node 24 from conda-forge at `folder`/bin/node, in place of whatever the folder holds. */
export async function installNode24(folder: string): Promise<void> {
  if (!findOnPath("micromamba")) throw new Error("Node 24 comes from conda-forge: put micromamba on PATH");
  // micromamba refuses a folder that it did not make.
  await rm(folder, { recursive: true, force: true });
  const args = ["create", "-qy", "-p", folder, "--override-channels", "-c", "conda-forge", "nodejs=24"];
  await promisify(execFile)("micromamba", args);
}
