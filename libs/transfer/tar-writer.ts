/** Writes GNU tar, whose names are bytes. The tar libraries write names only as UTF-8, which not every file's is. */

import type { FileEntry } from "../protocol/workspace.ts";

/** `path` and `target` have a character for each byte. */
export type TarMember = { path: string } & (
  | { kind: "file"; mode: number; mtime: number; size: number; content: AsyncIterable<Uint8Array> }
  | Exclude<FileEntry, { kind: "file" }>
);

/** Permissions, without the setuid, setgid and sticky bits. */
export const PERMISSIONS = 0o777;

const BLOCK = 512;
const NAME_FIELD = 100;
const LARGEST_NUMBER = 8 ** 11 - 1;
const TYPE_FLAGS = { file: "0", link: "2", folder: "5", longTarget: "K", longName: "L" };

interface Header {
  kind: keyof typeof TYPE_FLAGS;
  name: string;
  target?: string;
  mode?: number;
  size?: number;
  mtime?: number;
}

const octal = (value: number, digits: number): string => value.toString(8).padStart(digits, "0");
const paddingAfter = (size: number): Buffer => Buffer.alloc((BLOCK - (size % BLOCK)) % BLOCK);

function blockOf({ kind, name, target = "", mode = PERMISSIONS, size = 0, mtime = Date.now() }: Header): Buffer {
  const block = Buffer.alloc(BLOCK);
  const seconds = Math.min(Math.max(Math.floor(mtime / 1000), 0), LARGEST_NUMBER);
  block.write(name, 0, NAME_FIELD, "latin1");
  block.write(`${octal(mode & PERMISSIONS, 7)}\0${octal(0, 7)}\0${octal(0, 7)}`, 100);
  if (size <= LARGEST_NUMBER) block.write(octal(size, 11), 124);
  else block.fill(0x80, 124, 125).writeUIntBE(size, 130, 6);
  block.write(octal(seconds, 11), 136);
  block.write(TYPE_FLAGS[kind], 156);
  block.write(target, 157, NAME_FIELD, "latin1");
  block.write("ustar  ", 257);
  // The checksum counts its own field as spaces.
  const checksum = block.fill(" ", 148, 156).reduce((sum, byte) => sum + byte, 0);
  block.write(`${octal(checksum, 6)}\0`, 148);
  return block;
}

/** Text that its field cannot hold goes ahead, as a member of its own. */
function overflowOf(kind: "longName" | "longTarget", text = ""): Buffer[] {
  if (text.length <= NAME_FIELD) return [];
  const data = Buffer.from(`${text}\0`, "latin1");
  return [blockOf({ kind, name: "././@LongLink", size: data.length }), data, paddingAfter(data.length)];
}

export async function* writeTar(members: Iterable<TarMember> | AsyncIterable<TarMember>): AsyncGenerator<Uint8Array> {
  let padding = paddingAfter(0);
  for await (const member of members) {
    const header: Header = { ...member, name: member.kind === "folder" ? `${member.path}/` : member.path };
    const overflow = [...overflowOf("longTarget", header.target), ...overflowOf("longName", header.name)];
    yield Buffer.concat([padding, ...overflow, blockOf(header)]);
    if (member.kind === "file") yield* member.content;
    padding = paddingAfter(header.size ?? 0);
  }
  yield Buffer.concat([padding, Buffer.alloc(2 * BLOCK)]);
}
