// Takes a fresh clone to one that can run a fleet. Plain JavaScript, since nothing is installed yet.

import { spawnSync } from "node:child_process";
import { statSync } from "node:fs";
import { fileURLToPath } from "node:url";

const ROOT = new URL("..", import.meta.url);

/**
 * @param {string} path
 * @returns {number} 0 if it is missing
 */
const changedAt = (path) => statSync(new URL(path, ROOT), { throwIfNoEntry: false })?.mtimeMs ?? 0;

/**
 * @param {...string} args
 * @returns {void}
 */
function npm(...args) {
  const { status, error } = spawnSync("npm", args, { cwd: fileURLToPath(ROOT), stdio: "inherit" });
  if (status !== 0) throw error ?? new Error(`npm ${args.join(" ")} failed`);
}

try {
  // npm writes its record of node_modules last, so an install that was cut short has none.
  if (changedAt("node_modules/.package-lock.json") < changedAt("package-lock.json")) {
    console.log("Installing dependencies");
    // Without scripts, `prepare` does not build a first time. No dependency needs its own.
    npm("ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund");
  }
  console.log("Building");
  npm("run", "--silent", "build");
  const { ensureProgram } = await import(new URL("dist/libs/local/programs.js", ROOT).href);
  for (const name of ["nats-server", "redis-server", "bwrap"]) await ensureProgram(name, console.log);
} catch (error) {
  console.error(`Set-up failed: ${error instanceof Error ? error.message : error}`);
  process.exitCode = 1;
}
