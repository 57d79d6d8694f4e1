import { execFile } from "node:child_process";
import { rmdir } from "node:fs/promises";
import { promisify } from "node:util";
import { findOnPath } from "../../libs/local/programs.ts";
import { cachedFolder } from "../../libs/local/programs-cache.ts";

/** A folder with Node 24 at bin/node, from conda-forge. It can be moved or copied. */
export function ensureNode24(): Promise<string> {
  return cachedFolder("node-24", async (folder) => {
    if (!findOnPath("micromamba")) throw new Error("Node 24 comes from conda-forge: put micromamba on PATH");
    // micromamba refuses a folder that it did not make.
    await rmdir(folder);
    const args = [
      "create",
      "--yes",
      "--quiet",
      "--prefix",
      folder,
      "--override-channels",
      "-c",
      "conda-forge",
      "nodejs=24",
    ];
    await promisify(execFile)("micromamba", args);
  });
}
