/** The scripts that the conformance suite runs in sandboxes. */

import { randomUUID } from "node:crypto";
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buildSync } from "esbuild";
import { afterAll } from "vitest";

/** Readable by all, so that only the sandbox can be what keeps a guest out. */
export const hostFolder = mkdtempSync(join(tmpdir(), "dormouse-sandbox-"));
chmodSync(hostFolder, 0o755);
afterAll(() => rmSync(hostFolder, { recursive: true }));

export function hostFile(content, extension = "") {
  const path = join(hostFolder, randomUUID() + extension);
  writeFileSync(path, content);
  chmodSync(path, 0o644);
  return path;
}

export const bundleOf = (path, options = {}) =>
  buildSync({
    entryPoints: [join(import.meta.dirname, path)],
    bundle: true,
    packages: "external",
    platform: "node",
    write: false,
    logLevel: "error",
    ...options,
  }).outputFiles[0].text;

const PRELUDE = `
  ${bundleOf("../../../libs/sandbox/channel.ts", { format: "iife", globalName: "opener" })}
  const fs = require("node:fs"), net = require("node:net"), { once } = require("node:events");
  const { spawn, spawnSync } = require("node:child_process");
  const channel = opener.openChannel().on("error", () => {});
  const startNode = (args, options) => spawn(process.execPath, args, { stdio: "ignore", ...options });
  const attempt = async (action) => { try { return await action(); } catch (error) { return error.code ?? error.message; } };`;

export const guestScript = (body) => hostFile(`${PRELUDE}\n${body}`);

/** Runs each line of its channel as a function's body, and answers with the result or the error's code. */
export const ANSWERING_SCRIPT = guestScript(`
  require("node:readline").createInterface({ input: channel }).on("line", async (line) => {
    const answer = await attempt(eval("async () => {" + JSON.parse(line) + "}"));
    channel.write(JSON.stringify(answer ?? null) + "\\n");
  });`);

/** Leaves a daemon that the host can find by its marker, then keeps the guest too busy to notice anything. */
export const daemonWith = (marker) => `
  await once(startNode(["-e", "setInterval(() => {}, 1e6)", "${marker}"], { detached: true }), "spawn");
  setImmediate(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0));`;
