/** Builds dist/. It does not check types: `npm run typecheck` does. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { copyFile, mkdir, mkdtemp, readdir, readFile, rename, rm, stat, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join, relative } from "node:path";
import { build } from "esbuild";
import manifest from "../package.json" with { type: "json" };

const ROOT = dirname(import.meta.dirname);
const DIST = join(ROOT, "dist");
const BIN = join(ROOT, manifest.bin.dormouse);

async function filesIn(folder: string): Promise<string[]> {
  const entries = await readdir(folder, { recursive: true, withFileTypes: true });
  return entries.filter((entry) => entry.isFile()).map((entry) => relative(folder, join(entry.parentPath, entry.name)));
}

async function compile(staging: string): Promise<void> {
  const tsc = spawn(join(ROOT, "node_modules/.bin/tsc"), ["--noCheck", "--outDir", staging], {
    cwd: ROOT,
    stdio: "inherit",
  });
  const [code] = await once(tsc, "exit");
  if (code !== 0) throw new Error("tsc failed");
}

async function copyLua(folder: string, staging: string): Promise<void> {
  for (const file of await filesIn(join(ROOT, folder))) {
    if (!file.endsWith(".lua")) continue;
    await mkdir(dirname(join(staging, folder, file)), { recursive: true });
    await copyFile(join(ROOT, folder, file), join(staging, folder, file));
  }
}

/** A sandbox sees no node_modules, so what runs in it is one file. */
async function bundleGuest(name: string, staging: string): Promise<void> {
  await build({
    absWorkingDir: ROOT,
    entryPoints: [`libs/${name}/main.ts`],
    outfile: join(staging, `${name}.cjs`),
    bundle: true,
    format: "cjs",
    platform: "node",
    target: "node20",
    logLevel: "silent",
  });
}

/** Replaces a file by one rename, and only if it changed: a fleet may be running from dist/. */
async function publish(source: string, target: string): Promise<void> {
  const content = await readFile(source);
  if ((await readFile(target).catch(() => undefined))?.equals(content)) return;
  const partial = `${target}.${process.pid}.partial`;
  await mkdir(dirname(target), { recursive: true });
  await writeFile(partial, content, { mode: target === BIN ? 0o755 : 0o644 });
  await rename(partial, target);
}

/** Spares what was written since `startedAt`, which belongs to another build. */
async function removeStale(current: Set<string>, startedAt: number): Promise<void> {
  for (const file of await filesIn(DIST)) {
    if (current.has(file)) continue;
    const stats = await stat(join(DIST, file)).catch(() => undefined);
    if (stats && stats.mtimeMs < startedAt) await rm(join(DIST, file), { force: true });
  }
}

const startedAt = Date.now();
const staging = await mkdtemp(join(tmpdir(), "dormouse-build-"));
try {
  const steps = [
    compile(staging),
    copyLua("libs", staging),
    copyLua("services", staging),
    bundleGuest("guest", staging),
    bundleGuest("code-guest", staging),
  ];
  const failures = (await Promise.allSettled(steps)).filter((step) => step.status === "rejected");
  const files = await filesIn(staging);
  await Promise.all(files.map((file) => publish(join(staging, file), join(DIST, file))));
  for (const { reason } of failures) console.error(reason.message);
  if (failures.length > 0) process.exitCode = 1;
  else await removeStale(new Set(files), startedAt);
} finally {
  await rm(staging, { recursive: true, force: true });
}
