import { randomUUID } from "node:crypto";
import { mkdirSync, mkdtempSync, readdirSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { expect, onTestFinished, test } from "vitest";
import { folderStorage } from "./folder-storage.ts";

test("a folder lists in pages, and removes stale drafts but no fresh one", async () => {
  const folder = mkdtempSync(join(tmpdir(), "dormouse-objects-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  mkdirSync(join(folder, "a/b"), { recursive: true });
  const [stale, fresh] = [`x.${randomUUID()}`, `x.${randomUUID()}`];
  for (const name of [stale, fresh, ...Array(1001).keys()]) writeFileSync(join(folder, `a/b/${name}`), "abc");
  for (const name of [stale, "7"]) utimesSync(join(folder, "a/b", name), 5, 5);

  const storage = folderStorage(folder);
  const pages = await Readable.from(storage.list("a/")).toArray();
  expect(pages.map((page) => page.length)).toEqual([1000, 1]);
  expect(pages.flat()).toContainEqual({ key: "a/b/7", size: 3, storedAt: 5000 });
  await storage.remove([...pages.flat().map(({ key }) => key), "a/absent"]);
  expect(readdirSync(join(folder, "a/b"))).toEqual([fresh]);
  expect(await Readable.from(storage.list("absent/")).toArray()).toEqual([]);
});
