import { pipeline } from "node:stream/promises";
import { extract, type Header } from "tar-stream";
import { DormouseError, messageOf } from "../protocol/errors.ts";
import { bytesOfText, isFilePath, namesIn, pathError } from "../protocol/file-path.ts";
import { type FilePath, MAX_PATH_BYTES } from "../protocol/workspace.ts";
import { PERMISSIONS, type TarMember } from "./tar-writer.ts";

/** A second name for a file that came earlier. */
type HardLink = { kind: "hardLink"; path: FilePath; original: FilePath };

function pathIn(name: string): FilePath {
  const path = name.startsWith("/") ? undefined : namesIn(name)?.join("/");
  if (path !== undefined && (path === "" || isFilePath(path))) return path;
  throw pathError(name, "in the archive is absolute, has .. in it, or is too long");
}

function memberOf(header: Header, content: AsyncIterable<Uint8Array>): TarMember | HardLink {
  const pax = (header.pax ?? {}) as Record<string, string>;
  // Names in pax headers have been read as UTF-8, and the others as bytes.
  const path = pathIn(pax.path ? bytesOfText(pax.path) : header.name);
  const target = pax.linkpath ? bytesOfText(pax.linkpath) : header.linkname;
  const mode = header.mode & PERMISSIONS;
  const isSparse = Object.keys(pax).some((key) => key.startsWith("GNU.sparse."));
  if (header.type === "directory") return { kind: "folder", path, mode };
  if (path === "") throw pathError(".", "in the archive is not a folder");
  if (header.type === "file" && !isSparse)
    return { kind: "file", path, mode, mtime: header.mtime.getTime() || 0, size: header.size, content };
  if (header.type === "link" && target) return { kind: "hardLink", path, original: pathIn(target) };
  if (header.type === "symlink" && target && target.length <= MAX_PATH_BYTES) return { kind: "link", path, target };
  throw pathError(path, "in the archive is not a plain file, a folder or a link");
}

/** Each member's path is a `FilePath`, or empty for the top folder. Read a file's content before taking the next member. */
export async function* readTar(source: AsyncIterable<Uint8Array>): AsyncGenerator<TarMember | HardLink> {
  let sourceFailure: unknown;
  async function* watched(): AsyncGenerator<Uint8Array> {
    try {
      yield* source;
    } catch (error) {
      sourceFailure = error;
      throw error;
    }
  }
  async function* explained<Item>(items: AsyncIterable<Item>): AsyncGenerator<Item> {
    try {
      yield* items;
    } catch (error) {
      const message = `the archive is not a whole, uncompressed tar: ${messageOf(error)}`;
      throw sourceFailure ?? new DormouseError("invalid_request", message);
    }
  }

  const archive = extract({ filenameEncoding: "latin1" } as object);
  // Its errors come out of the iterators.
  pipeline(watched(), archive as unknown as NodeJS.WritableStream).catch(() => {});
  for await (const member of explained(archive)) {
    yield memberOf(member.header, explained(member as AsyncIterable<Uint8Array>));
    member.resume();
  }
}
