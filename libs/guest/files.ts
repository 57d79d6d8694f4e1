import type { FileJob } from "../protocol/jobs.ts";
import type { FileInfo, Files } from "../sdk/workspace.ts";

type Described = Omit<FileInfo, "modified"> & { modified?: number };

const infoOf = ({ modified, ...info }: Described): FileInfo =>
  modified === undefined ? info : { ...info, modified: new Date(modified) };

/** `ctx.files`, over whatever does a job and gives its result. */
export function filesOver(doJob: (job: FileJob, bulk?: Uint8Array) => Promise<unknown>): Files {
  const get = doJob as <Result>(job: FileJob, bulk?: Uint8Array) => Promise<Result>;
  const readBytes: Files["readBytes"] = async (path, { offset, length } = {}) =>
    new Uint8Array(await get<Uint8Array>({ kind: "read", path, offset, length }));
  return {
    readBytes,
    read: async (path) => Buffer.from(await readBytes(path)).toString(),
    write: async (path, content, { mode } = {}) =>
      get({ kind: "write", path, mode }, bulkOf(content, "a file's content")),
    list: async (path = "", { recursive } = {}) =>
      (await get<Described[]>({ kind: "list", path, recursive })).map(infoOf),
    async stat(path) {
      const described = await get<Described | undefined>({ kind: "stat", path });
      return described && infoOf(described);
    },
    mkdir: (path) => get({ kind: "mkdir", path }),
    remove: (path) => get({ kind: "remove", path }),
  };
}

export function bulkOf(value: unknown, what: string): Uint8Array {
  if (typeof value === "string") return Buffer.from(value);
  if (value instanceof Uint8Array) return value;
  throw new TypeError(`${what} is a string or a Uint8Array`);
}
