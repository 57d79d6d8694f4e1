import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { PACK_BYTES } from "../../libs/protocol/workspace.ts";
import { folderStorage } from "./folder-storage.ts";
import { packStore, sessionPrefix } from "./pack-store.ts";

const name = { address: "acme.agent.czE", origin: 1, pack: "p".repeat(22) };

function open() {
  const folder = mkdtempSync(join(tmpdir(), "dormouse-packs-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const storage = folderStorage(folder);
  return { storage, ...packStore(undefined, storage) };
}

test("a folder keeps packs by incarnation, and erases just one's", async () => {
  const { storage, putPack, readPack } = open();
  for (const origin of [1, 10]) await putPack({ ...name, origin, data: Buffer.from("abcdef") });
  await storage.removeAll(sessionPrefix(name));
  expect(await readPack({ ...name, offset: 0, length: 1 })).toBeNull();
  expect(String(await readPack({ ...name, origin: 10, offset: 4, length: 9 }))).toBe("ef");
});

test.each([{ pack: "../../../../../../../x" }, { origin: "../0" }, { length: 0 }, { offset: PACK_BYTES }])(
  "a read with %j is refused",
  async (wrong) => {
    const read = open().readPack({ ...name, offset: 0, length: 1, ...wrong });
    await expect(read).rejects.toMatchObject({ code: "invalid_request" });
  },
);
