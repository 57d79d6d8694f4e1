import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Progress } from "./cp-progress.ts";
import { saveFile, saveFolder } from "./cp-save.ts";

function scratch() {
  const folder = mkdtempSync(join(tmpdir(), "dormouse-cp-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

const file = (path, mode = 0o644) => ({ kind: "file", path, mode, mtime: 0, content: [Buffer.from("x")] });

test("a broken download leaves the old file, and nothing else", async () => {
  const folder = scratch();
  writeFileSync(`${folder}/a`, "old");
  async function* content() {
    yield Buffer.from("half");
    throw new Error("broken");
  }
  await expect(saveFile(`${folder}/a`, { ...file("a"), content: content() })).rejects.toThrow("broken");
  expect([readdirSync(folder), readFileSync(`${folder}/a`, "utf8")]).toEqual([["a"], "old"]);
});

test("nothing gets a setuid, setgid or sticky bit", async () => {
  const folder = scratch();
  await saveFolder(folder, [{ kind: "folder", path: "d", mode: 0o7500 }, file("a", 0o6700)], new Progress());
  expect(["d", "a"].map((name) => statSync(`${folder}/${name}`).mode & 0o7777)).toEqual([0o500, 0o700]);
});

test.each([
  ["a link", [{ kind: "link", path: "a", target: ".." }, file("a/escaped")]],
  [
    "a link and a folder of one name",
    [{ kind: "link", path: "a", target: ".." }, { kind: "folder", path: "a", mode: 0o755 }, file("a/escaped")],
  ],
  [
    "a folder and a link of one name",
    [{ kind: "folder", path: "a", mode: 0o755 }, { kind: "link", path: "a", target: ".." }, file("a/escaped")],
  ],
])("%s in the archive lead nothing outside", async (_, members) => {
  const folder = scratch();
  await expect(saveFolder(`${folder}/target`, members, new Progress())).rejects.toThrow();
  expect(readdirSync(folder)).toEqual(["target"]);
});
