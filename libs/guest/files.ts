import type { FileInfo, Files } from "../sdk/workspace.ts";
import { doJob } from "./jobs.ts";
import type { Strand } from "./strand.ts";

type Described = Omit<FileInfo, "modified"> & { modified?: number };

const infoOf = ({ modified, ...info }: Described): FileInfo =>
  modified === undefined ? info : { ...info, modified: new Date(modified) };

/** `ctx.files`. `strandOf` gives the strand of whoever is calling. */
export function filesOf(strandOf: () => Strand): Files {
  const readBytes: Files["readBytes"] = async (path, { offset, length } = {}) =>
    new Uint8Array(await doJob<Uint8Array>(strandOf(), { kind: "read", path, offset, length }));
  return {
    readBytes,
    read: async (path) => new TextDecoder().decode(await readBytes(path)),
    write: (path, content, { mode } = {}) =>
      // Null for no content, which is an error and not an empty file.
      doJob(strandOf(), { kind: "write", path, mode }, { bulk: content ?? null }),
    list: async (path = "", { recursive } = {}) =>
      (await doJob<Described[]>(strandOf(), { kind: "list", path, recursive })).map(infoOf),
    async stat(path) {
      const described = await doJob<Described | undefined>(strandOf(), { kind: "stat", path });
      return described && infoOf(described);
    },
    mkdir: (path) => doJob(strandOf(), { kind: "mkdir", path }),
    remove: (path) => doJob(strandOf(), { kind: "remove", path }),
  };
}
