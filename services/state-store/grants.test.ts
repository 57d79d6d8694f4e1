import { expect, test } from "vitest";
import { DEFAULT_LIMITS } from "../../libs/protocol/limits.ts";
import { PackWriter } from "../../libs/workspace/packs.ts";
import { wrapParcel } from "../../libs/workspace/parcel.ts";
import { granting } from "./grants.ts";

const SETTINGS = { limits: { ...DEFAULT_LIMITS, workspaceFiles: 3 }, codeSandbox: { diskBytes: 10 } };

const fileOf = (...pieces) => ({ kind: "file", mode: 0o644, mtime: 0, pieces });

test.each([
  ["a path that leaves the workspace", (piece) => [["../x", fileOf(piece)]], "malformed"],
  ["a pack that is a path", ([hash, size]) => [["x", fileOf([hash, size, "../../other/packs/name", 0])]], "malformed"],
  ["a size that is not the piece's", ([hash, , pack]) => [["x", fileOf([hash, 9, pack, 0])]], "wrong size"],
  ["a removal", () => [["x", null]], "removal"],
  ["an artifact", (piece) => [[".dormouse-artifacts/x", fileOf(piece)]], ".dormouse-artifacts"],
  ["too many bytes", (piece) => ["a", "b", "c"].map((path) => [path, fileOf(piece)]), "codeSandbox.diskBytes (10)"],
  ["too many files", () => ["a", "b", "c", "d"].map((path) => [path, fileOf()]), "limits.workspaceFiles (3)"],
])("a list with %s is refused, and the recipient stores nothing", async (_, forge, message) => {
  const objects = new Map();
  const store = {
    putPack: async ({ address, pack, data }) => void objects.set(`${address} ${pack}`, data),
    readPack: async ({ address, pack, offset, length }) =>
      objects.get(`${address} ${pack}`)?.subarray(offset, offset + length),
    originOf: async () => 0,
  };
  const writer = new PackWriter({ store, address: "from", origin: 0 });
  const piece = await writer.add(Buffer.from("data"));
  await writer.finish();
  const parcel = await wrapParcel(writer, 0, forge(piece));
  await expect(granting(store, SETTINGS)("from", "to", parcel)).rejects.toThrow(message);
  expect([...objects.keys()].filter((key) => key.startsWith("to "))).toEqual([]);
});
