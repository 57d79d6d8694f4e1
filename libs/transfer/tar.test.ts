import { execFileSync } from "node:child_process";
import { linkSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { describeFolder, makeOddFolder } from "../../tests/support/odd-folder.ts";
import { isFilePath } from "../protocol/file-path.ts";
import { readTar } from "./tar-reader.ts";
import { writeTar } from "./tar-writer.ts";

const file = (path, data = Buffer.from("x"), mode = 0o644) => ({
  kind: "file",
  path,
  mode,
  mtime: 1000,
  size: data.length,
  content: [data],
});

async function membersOf(...chunks) {
  const members = [];
  for await (const member of readTar(chunks))
    members.push(member.content ? { ...member, content: [await buffer(member.content)] } : member);
  return members;
}

function scratch() {
  const folder = mkdtempSync(join(tmpdir(), "dormouse-tar-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

test("what is written is read back, wherever the stream is cut", async () => {
  const bytes = fc
    .uint8Array({ min: 1, minLength: 1, maxLength: 230, size: "max" })
    .map((data) => Buffer.from(data).toString("latin1"));
  const path = bytes.filter(isFilePath);
  const mode = fc.nat(0o777);
  const member = fc.oneof(
    fc
      .tuple(
        path,
        fc.constantFrom(0, 1, 511, 512, 513, 70_000).map((size) => Buffer.alloc(size, "abc")),
        mode,
      )
      .map((args) => file(...args)),
    fc.record({ kind: fc.constant("folder"), path, mode }),
    fc.record({ kind: fc.constant("link"), path, target: bytes }),
  );
  const plain = (members) => members.map((member) => ({ ...member, content: member.content?.[0].toString() }));
  await fc.assert(
    fc.asyncProperty(fc.array(member, { maxLength: 6 }), fc.nat(), async (members, at) => {
      const archive = await buffer(writeTar(members));
      const cut = at % archive.length;
      expect(plain(await membersOf(archive.subarray(0, cut), archive.subarray(cut)))).toEqual(plain(members));
    }),
    { seed: 1, numRuns: 60 },
  );
});

test("the system's tar writes what we read, and reads what we write", async () => {
  const folder = scratch();
  makeOddFolder(`${folder}/from`);
  mkdirSync(`${folder}/to`);
  const members = await membersOf(execFileSync("tar", ["-cC", `${folder}/from`, "."], { maxBuffer: 1e7 }));
  execFileSync("tar", ["-xpC", `${folder}/to`], { input: await buffer(writeTar(members.filter(({ path }) => path))) });
  expect(describeFolder(`${folder}/to`)).toEqual(describeFolder(`${folder}/from`));
});

test("pax names and hard links are read, and a pipe is refused", async () => {
  const folder = scratch();
  writeFileSync(`${folder}/é`, "x");
  linkSync(`${folder}/é`, `${folder}/twin`);
  execFileSync("mkfifo", [`${folder}/pipe`]);
  const pack = (...names) => execFileSync("tar", ["-cC", folder, "--format=pax", ...names]);
  expect(await membersOf(pack("é", "twin"))).toMatchObject([
    { path: "\xc3\xa9" },
    { kind: "hardLink", original: "\xc3\xa9" },
  ]);
  await expect(membersOf(pack("pipe"))).rejects.toThrow("not a plain file");
});

test.each(["/etc/x", "/workspace/x", "../x", "a/../../x", "n".repeat(256)])("the path %s is refused", async (path) => {
  await expect(membersOf(await buffer(writeTar([file(path)])))).rejects.toMatchObject({ code: "invalid_request" });
});

test("an archive that is cut short is told from a source that fails", async () => {
  const start = (await buffer(writeTar([file("a", Buffer.alloc(2000))]))).subarray(0, 1024);
  await expect(membersOf(start)).rejects.toThrow("not a whole");
  async function* failing() {
    yield start;
    throw new Error("the network broke");
  }
  const { value } = await readTar(failing()).next();
  await expect(buffer(value.content)).rejects.toThrow(/^the network broke$/);
});
