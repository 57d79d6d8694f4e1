import { createReadStream, type Stats } from "node:fs";
import { lstat, readdir, readlink, stat } from "node:fs/promises";
import { basename, posix } from "node:path";
import { type Files, RequestError } from "../client/index.ts";
import { DormouseError } from "../protocol/errors.ts";
import { bytesOfText, joinPath, pathError, textOfPath } from "../protocol/file-path.ts";
import { PERMISSIONS, type TarMember, writeTar } from "../transfer/tar-writer.ts";
import type { Progress } from "./cp-progress.ts";

const READ_BYTES = 256 * 1024;

/** Just the bytes that it had when it was measured. */
async function* contentOf(path: Buffer, size: number): AsyncGenerator<Uint8Array> {
  if (size === 0) return;
  const stream = createReadStream(path, { end: size - 1, highWaterMark: READ_BYTES });
  yield* stream;
  if (stream.bytesRead < size) throw pathError(path.toString("latin1"), "shrank while it was being read");
}

/** `top` and the members' paths have a character for each byte. */
async function* membersIn(top: string, folder: string, progress: Progress): AsyncGenerator<TarMember> {
  const names = await readdir(Buffer.from(`${top}/${folder}`, "latin1"), "latin1");
  for (const name of names.sort()) {
    const path = joinPath(folder, name);
    const local = Buffer.from(`${top}/${path}`, "latin1");
    const stats = await lstat(local);
    const { mode, size, mtimeMs: mtime } = stats;
    if (stats.isFile())
      yield { kind: "file", path, mode, mtime, size, content: progress.count(contentOf(local, size)) };
    else if (stats.isSymbolicLink()) yield { kind: "link", path, target: await readlink(local, "latin1") };
    else if (stats.isDirectory()) {
      yield { kind: "folder", path, mode };
      yield* membersIn(top, path, progress);
    } else progress.warn(`left out ${JSON.stringify(textOfPath(path))}, which is not a file, a folder or a link`);
  }
}

async function isFolder(files: Files, path: string): Promise<boolean> {
  try {
    return path === "" || path.endsWith("/") || (await files.stat(path)).kind === "folder";
  } catch (error) {
    if (error instanceof RequestError && error.code === "not_found") return false;
    throw error;
  }
}

async function* shown(
  progress: Progress,
  content: AsyncIterable<Uint8Array>,
  total?: number,
): AsyncGenerator<Uint8Array> {
  progress.start(total);
  yield* content;
  progress.sent();
}

function send(files: Files, source: string, stats: Stats, path: string, progress: Progress): Promise<void> {
  const { mode, size, mtime } = stats;
  if (stats.isDirectory()) {
    async function* members(): AsyncGenerator<TarMember> {
      yield { kind: "folder", path: ".", mode };
      yield* membersIn(bytesOfText(source), "", progress);
    }
    return files.writeTar(path, () => shown(progress, writeTar(members())));
  }
  // A pipe can be read only once, and the files in /proc say that they are empty.
  if (!stats.isFile()) return files.write(path, shown(progress, progress.count(createReadStream(source))));
  const open = () => (size > 0 ? contentOf(Buffer.from(source), size) : createReadStream(source));
  return files.write(path, () => shown(progress, progress.count(open()), size), {
    mode: (mode & PERMISSIONS).toString(8).padStart(3, "0"),
    modifiedAt: mtime,
    size: size || undefined,
  });
}

export async function copyIn(files: Files, source: string, target: string, progress: Progress): Promise<void> {
  let path = target;
  if (source === "-") {
    if (await isFolder(files, target))
      throw new DormouseError("invalid_request", `standard input needs a file's name, and ":${target}" is a folder`);
    await files.write(path, shown(progress, progress.count(process.stdin)));
  } else {
    const stats = await stat(source);
    const name = basename(source);
    if (name !== ".." && (await isFolder(files, target))) path = posix.join(target, name);
    await send(files, source, stats, path, progress);
  }
  progress.finish(`:${path}`);
}
