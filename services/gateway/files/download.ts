import type { IncomingHttpHeaders } from "node:http";
import type { FastifyReply } from "fastify";
import parseRange from "range-parser";
import { type FileEntry, type FilePath, PACK_BYTES, type Piece, sizeOf } from "../../../libs/protocol/workspace.ts";
import { contentHashOf, type FileTree } from "../../../libs/session/file-tree.ts";
import { type TarMember, writeTar } from "../../../libs/transfer/tar-writer.ts";
import { type Packs, readPieces } from "../../../libs/workspace/packs.ts";
import { sendProblem } from "../problems.ts";
import { beneath, dateOf, entriesIn, modeText } from "./listing.ts";
import type { Transfers } from "./transfers.ts";

/** A model wrote it, so no browser may show or run it. */
const INERT = {
  "content-disposition": "attachment",
  "x-content-type-options": "nosniff",
  "content-security-policy": "sandbox",
  "cache-control": "private, no-cache",
};

/** `end` is past the last byte. */
type Span = { start: number; end: number };

/** Undefined for the whole file, which is also the answer to several ranges or a malformed one. */
function spanIn(
  { range, "if-range": ifRange }: IncomingHttpHeaders,
  size: number,
  etag: string,
): Span | null | undefined {
  if (!range?.startsWith("bytes=") || (ifRange ?? etag) !== etag) return undefined;
  // The parser refuses a suffix that is longer than the file, which asks for all of it.
  if (Number(/^bytes=-(\d+)$/.exec(range)?.[1]) > size) return undefined;
  const ranges = parseRange(size, range);
  if (ranges === -1) return null;
  const [only, second] = ranges === -2 ? [] : ranges;
  return only && !second ? { start: only.start, end: only.end + 1 } : undefined;
}

async function* readSpan(packs: Packs, pieces: Piece[], { start, end }: Span): AsyncGenerator<Uint8Array> {
  const first = Math.floor(start / PACK_BYTES);
  let at = first * PACK_BYTES;
  for await (const data of readPieces(packs, pieces.slice(first, Math.ceil(end / PACK_BYTES)))) {
    yield data.subarray(Math.max(start - at, 0), end - at);
    at += data.length;
  }
}

export async function sendFile(
  reply: FastifyReply,
  transfers: Transfers,
  packs: Packs,
  file: Extract<FileEntry, { kind: "file" }>,
): Promise<unknown> {
  const { method, headers: asked } = reply.request;
  const size = sizeOf(file);
  const etag = `"${contentHashOf(file)}"`;
  const about = {
    ...INERT,
    etag,
    "last-modified": dateOf(file.mtime).toUTCString(),
    "dormouse-mode": modeText(file.mode),
  };
  if (asked["if-none-match"]?.includes(etag)) return reply.code(304).headers(about).send();
  const span = method === "GET" ? spanIn(asked, size, etag) : undefined;
  if (span === null) {
    const refusal = { code: "invalid_request", message: `the range lies past the file's ${size} bytes` } as const;
    return sendProblem(reply.header("content-range", `bytes */${size}`), refusal, 416);
  }
  const { start, end } = span ?? { start: 0, end: size };
  const headers = {
    ...about,
    "content-type": "application/octet-stream",
    "content-length": end - start,
    "accept-ranges": "bytes",
    ...(span && { "content-range": `bytes ${start}-${end - 1}/${size}` }),
  };
  if (method === "HEAD") return reply.headers(headers).send();
  return transfers.send(
    reply,
    size,
    { status: span ? 206 : 200, headers },
    readSpan(packs, file.pieces, { start, end }),
  );
}

function* membersOf(packs: Packs, tree: FileTree, folder: FilePath): Generator<TarMember> {
  function* allPieces(): Generator<Piece> {
    for (const [, entry] of entriesIn(tree, folder, true)) if (entry.kind === "file") yield* entry.pieces;
  }
  // One reader for all the files, so that those in one pack cost one read.
  const contents = readPieces(packs, allPieces());
  async function* take(count: number): AsyncGenerator<Uint8Array> {
    for (let taken = 0; taken < count; taken++) yield (await contents.next()).value;
  }
  for (const [whole, entry] of entriesIn(tree, folder, true)) {
    const path = beneath(folder, whole);
    yield entry.kind === "file"
      ? { ...entry, path, size: sizeOf(entry), content: take(entry.pieces.length) }
      : { ...entry, path };
  }
}

export async function sendTar(
  reply: FastifyReply,
  transfers: Transfers,
  packs: Packs,
  tree: FileTree,
  folder: FilePath,
): Promise<unknown> {
  const headers = { ...INERT, "content-type": "application/x-tar" };
  if (reply.request.method === "HEAD") return reply.headers(headers).send();
  return transfers.send(reply, Infinity, { status: 200, headers }, writeTar(membersOf(packs, tree, folder)));
}
