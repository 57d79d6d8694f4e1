import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { ensureProgram, findOnPath } from "./programs.ts";
import { cachedFolder } from "./programs-cache.ts";

let dir = "";
beforeEach(() => {
  dir = mkdtempSync(join(tmpdir(), "dormouse-programs-"));
  vi.stubEnv("PATH", dir);
  vi.stubEnv("DORMOUSE_CACHE_DIR", join(dir, "cache"));
});
afterEach(() => {
  vi.unstubAllEnvs();
  rmSync(dir, { recursive: true });
});

const install = (name, script = "") => writeFileSync(join(dir, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });

test("prefers the installed program", async () => {
  install("redis-server");
  expect(await ensureProgram("redis-server")).toEqual({ path: join(dir, "redis-server"), env: {} });
});

test("without apt, names this system's install command", async ({ skip }) => {
  skip(findOnPath("redis-server") !== undefined, "redis-server is in /usr/sbin");
  install("dnf");
  await expect(ensureProgram("redis-server")).rejects.toThrow("Install it with: sudo dnf install redis");
});

test("a failed download says why and caches nothing", async ({ skip }) => {
  skip(findOnPath("bwrap") !== undefined, "bwrap is in /usr/sbin");
  install("dpkg");
  install("apt-get", "echo 'E: no network' >&2; exit 100");
  await expect(ensureProgram("bwrap")).rejects.toThrow(/no network\nInstall it with: sudo apt-get install bubblewrap/);
  expect(readdirSync(join(dir, "cache"))).toEqual([]);
});

test("callers who race to fill a folder all get one caller's whole folder", async () => {
  const fills = ["a", "b", "c"].map((name) =>
    cachedFolder("tool", async (folder) => writeFileSync(join(folder, name), "")),
  );
  const folders = await Promise.all(fills);
  expect(new Set(folders)).toEqual(new Set([join(dir, "cache/tool")]));
  expect(readdirSync(folders[0])).toHaveLength(1);
  expect(readdirSync(join(dir, "cache"))).toEqual(["tool"]);
});
