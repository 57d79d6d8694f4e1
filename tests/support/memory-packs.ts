import { bytesOfText } from "../../libs/protocol/file-path.ts";
import { PackWriter } from "../../libs/workspace/packs.ts";

/** One session's packs, in memory, with a record of what was put and read. `beforePut` may wait or throw. */
export function memoryPacks() {
  const packs = {
    address: "tenant.agent.session",
    origin: 1,
    stored: new Map(),
    puts: [],
    reads: [],
    beforePut: async () => {},
    store: {
      async putPack({ pack, data }) {
        await packs.beforePut();
        packs.puts.push(data.length);
        packs.stored.set(pack, Buffer.from(data));
      },
      async readPack({ pack, offset, length }) {
        packs.reads.push(pack);
        return packs.stored.get(pack)?.subarray(offset, offset + length) ?? null;
      },
    },
  };
  return packs;
}

/** Stores files, given as contents by path, and gives the changes that add them to a tree. */
export async function storeFiles(packs, files) {
  const writer = new PackWriter(packs);
  const changes = [];
  for (const [path, content] of Object.entries(files)) {
    const pieces = await writer.addFile([Buffer.from(content)]);
    changes.push([bytesOfText(path), { kind: "file", mode: 0o644, mtime: 1_700_000_000_123, pieces }]);
  }
  await writer.finish();
  return changes;
}
