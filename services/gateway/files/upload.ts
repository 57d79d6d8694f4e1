/** Turns a request's body into changes whose bytes a writer has taken. */

import { createHash } from "node:crypto";
import { encode } from "../../../libs/protocol/codec.ts";
import { isFilePath, joinPath, pathError } from "../../../libs/protocol/file-path.ts";
import {
  type FileChange,
  type FileEntry,
  type FilePath,
  type Piece,
  sizeOf,
} from "../../../libs/protocol/workspace.ts";
import type { ParcelLimits } from "../../../libs/transfer/parcel-limits.ts";
import { readTar } from "../../../libs/transfer/tar-reader.ts";
import type { PackWriter } from "../../../libs/workspace/packs.ts";

export interface Intake {
  writer: PackWriter;
  limits: ParcelLimits;
}

export function takeFile({ writer, limits }: Intake, body: AsyncIterable<Uint8Array>): Promise<Piece[]> {
  async function* counted(): AsyncGenerator<Uint8Array> {
    for await (const data of body) {
      limits.addBytes(data.length);
      yield data;
    }
  }
  return writer.addFile(counted());
}

export async function takeTar(
  { writer, limits }: Intake,
  folder: FilePath,
  body: AsyncIterable<Uint8Array>,
): Promise<FileChange[]> {
  const entries = new Map<FilePath, FileEntry>();
  for await (const member of readTar(body)) {
    const path = member.path ? joinPath(folder, member.path) : folder;
    if (path === "") continue;
    if (!isFilePath(path)) throw pathError(path, "is too long");
    limits.addEntry(path, member.kind === "link" ? member.target : "");
    if (member.kind === "file") {
      const { mode, mtime, size, content } = member;
      limits.addBytes(size);
      entries.set(path, { kind: "file", mode, mtime, pieces: await writer.addFile(content) });
    } else if (member.kind === "hardLink") {
      const original = entries.get(joinPath(folder, member.original));
      if (!original) throw pathError(member.path, "is a hard link to nothing earlier in the archive");
      limits.addBytes(sizeOf(original));
      entries.set(path, original);
    } else {
      const { path: _, ...entry } = member;
      entries.set(path, entry);
    }
  }
  return [...entries];
}

/** The same for the same upload sent again, so it leaves out the files' times. */
export function fingerprintOf(changes: FileChange[]): string {
  const hash = createHash("sha256");
  for (const [path, entry] of changes)
    hash.update(encode([path, entry?.kind === "file" ? { ...entry, mtime: 0 } : entry]));
  return hash.digest("base64url");
}
