import { randomBytes } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { memoryPacks } from "../../tests/support/memory-packs.ts";
import { digestOf } from "../protocol/task-key.ts";
import { PACK_BYTES } from "../protocol/workspace.ts";
import { PackWriter, readWhole } from "./packs.ts";

const BYTES = randomBytes(3 * PACK_BYTES);

test("files come back whole, however they were cut on the way in", async () => {
  const size = fc.constantFrom(0, 1, 1000, 300_000, PACK_BYTES - 1, PACK_BYTES, PACK_BYTES + 1, 2 * PACK_BYTES);
  await fc.assert(
    fc.asyncProperty(fc.array(fc.tuple(fc.nat(2), size, size), { maxLength: 6 }), async (shapes) => {
      const packs = memoryPacks();
      const writer = new PackWriter(packs);
      const files = [];
      for (const [start, length, cut] of shapes) {
        const content = BYTES.subarray(start, start + length);
        files.push([content, await writer.addFile([content.subarray(0, cut), content.subarray(cut)])]);
      }
      await writer.finish();
      for (const [content, pieces] of files) {
        expect(pieces).toHaveLength(Math.ceil(content.length / PACK_BYTES));
        expect(content.equals(await readWhole(packs, pieces))).toBe(true);
      }
      for (const [pack, data] of packs.stored)
        expect([digestOf(data), data.length <= PACK_BYTES]).toEqual([pack, true]);
    }),
    { seed: 1, numRuns: 25 },
  );
});

test("small files share a pack and a read, and a repeat is stored once", async () => {
  const packs = memoryPacks();
  const writer = new PackWriter(packs);
  const pieces = [];
  for (const text of ["one", "two", "one"]) pieces.push(await writer.add(Buffer.from(text)));
  await writer.finish();
  expect(`${await readWhole(packs, pieces)}`).toBe("onetwoone");
  expect([packs.puts, packs.reads.length]).toEqual([[6], 1]);
});

test("a writer waits for slow storage, and fails if any upload does", async () => {
  const packs = memoryPacks();
  const uploads = [];
  packs.beforePut = () => new Promise((resolve, reject) => uploads.push({ resolve, reject }));
  const adding = new PackWriter(packs).addFile([randomBytes(8 * PACK_BYTES)]);
  await nextTurn();
  expect(uploads).toHaveLength(4);
  uploads[1].reject(new Error("storage is down"));
  uploads[0].resolve();
  await expect(adding).rejects.toThrow("storage is down");
});

test("a missing, short or damaged pack is an error that names it", async () => {
  const packs = memoryPacks();
  const writer = new PackWriter(packs);
  const piece = await writer.add(Buffer.from("content"));
  await writer.finish();
  for (const stored of [undefined, Buffer.from("cont"), Buffer.from("CONTENT")]) {
    packs.stored.set(piece[2], stored);
    await expect(readWhole(packs, [piece])).rejects.toThrow(`pack ${piece[2]} is missing from storage, or damaged`);
  }
});
