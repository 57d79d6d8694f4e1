import { buffer } from "node:stream/consumers";
import fc from "fast-check";
import { expect, test } from "vitest";
import { writeTar } from "../transfer/tar-writer.ts";
import { readMembers, writeMembers } from "./file.ts";

const members = ["start", "pack", "journal", "end"].map((kind) => ({ kind, body: Buffer.from(kind.repeat(40)) }));
const file = await buffer(writeMembers(members));

async function read(bytes) {
  const found = [];
  for await (const member of readMembers([bytes])) found.push(member);
  return found;
}

test("gives back what was written", async () => {
  expect(await read(file)).toEqual(members);
});

test("a changed byte is an error or changes nothing", () =>
  fc.assert(
    fc.asyncProperty(fc.nat(file.length - 1), fc.integer({ min: 1, max: 255 }), async (index, change) => {
      const damaged = Buffer.from(file);
      damaged[index] ^= change;
      const outcome = await read(damaged).catch(({ code }) => code);
      if (outcome !== "invalid_request") expect(outcome).toEqual(members);
    }),
    { seed: 1, numRuns: 300 },
  ));

test("a file that is cut anywhere before its end is refused", async () => {
  for (let length = 0; length < 7 * 512 + 120; length += 64)
    await expect(read(file.subarray(0, length))).rejects.toMatchObject({ code: "invalid_request" });
});

test("a member that is left out shows", async () => {
  await expect(read(Buffer.concat([file.subarray(0, 1024), file.subarray(2048)]))).rejects.toThrow("is damaged");
});

test("names a newer format, and a tar that is no export", async () => {
  const tarOf = (path) => buffer(writeTar([{ kind: "file", path, mode: 0, mtime: 0, size: 0, content: [] }]));
  await expect(read(await tarOf("dormouse-2/anything"))).rejects.toThrow("has format 2, which a newer release wrote");
  await expect(read(await tarOf("notes.txt"))).rejects.toThrow("is not a Dormouse export");
});
