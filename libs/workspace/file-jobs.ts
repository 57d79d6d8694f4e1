/** `ctx.files`, grants and uploads: all done on the manifest and the packs, with no sandbox. */

import { DormouseError } from "../protocol/errors.ts";
import { bytesOfText, joinPath, namesIn, pathError, splitPath, textOfPath } from "../protocol/file-path.ts";
import type { FileJob } from "../protocol/jobs.ts";
import { assertWithin, type Limits } from "../protocol/limits.ts";
import {
  type FileChange,
  type FileEntry,
  type FilePath,
  isArtifact,
  maxPathBytesFor,
  PACK_BYTES,
  PATHS_TOO_LONG,
  type Parcel,
  sizeOf,
} from "../protocol/workspace.ts";
import { DEFAULT_FOLDER, type FileTree } from "../session/file-tree.ts";
import { type Packs, PackWriter, readWhole } from "./packs.ts";
import { openParcel, wrapParcel } from "./parcel.ts";

const DEFAULT_FILE_MODE = 0o644;
const LINK_MODE = 0o777;

export interface Place {
  tree: FileTree;
  packs: Packs;
  limits: Limits;
  diskBytes: number;
}

export interface Done {
  result?: unknown;
  changes?: FileChange[];
}

function describe(path: FilePath, entry: FileEntry): object {
  const common = { path: textOfPath(path), kind: entry.kind, size: sizeOf(entry) };
  if (entry.kind === "link") return { ...common, mode: LINK_MODE, target: textOfPath(entry.target) };
  return { ...common, mode: entry.mode, modified: entry.kind === "file" ? entry.mtime : undefined };
}

function find<Kind extends FileEntry["kind"]>(tree: FileTree, written: string, kind?: Kind) {
  const path = tree.resolve(bytesOfText(written), true);
  const entry = tree.get(path);
  if (!entry) throw new DormouseError("not_found", `there is nothing at ${JSON.stringify(written)} in the workspace`);
  if (kind && entry.kind !== kind) throw pathError(bytesOfText(written), `is a ${entry.kind}, not a ${kind}`);
  return { path, entry: entry as Extract<FileEntry, { kind: Kind }> };
}

/** Counts what the changes add, and not what a removal among them frees. */
function assertRoom({ tree, limits, diskBytes }: Place, changes: FileChange[]): void {
  let { bytes, pathBytes } = tree;
  const added = new Set<FilePath>();
  for (const [path, entry] of changes) {
    if (!entry || isArtifact(path)) continue;
    bytes += sizeOf(entry) - sizeOf(tree.get(path));
    for (let at = path; !tree.get(at) && !added.has(at); at = splitPath(at)[0]) {
      added.add(at);
      pathBytes += at.length;
      if (pathBytes > maxPathBytesFor(limits.workspaceFiles)) throw new DormouseError("limit_exceeded", PATHS_TOO_LONG);
    }
  }
  if (added.size > 0) assertWithin("the number of files", tree.count + added.size, "workspaceFiles", limits);
  if (bytes <= Math.max(diskBytes, tree.bytes)) return;
  const message = `the workspace would hold ${bytes} bytes, which is over the limit codeSandbox.diskBytes (${diskBytes})`;
  throw new DormouseError("limit_exceeded", message);
}

/** Where an entry goes, or null for a folder that is the workspace itself. Nothing takes a folder's place unasked. */
function destinationOf(tree: FileTree, written: string, entry: FileEntry | null): FilePath | null {
  const path = tree.resolve(written, entry !== null && entry.kind !== "link");
  const old = tree.get(path);
  if (entry && old && (old.kind === "folder") !== (entry.kind === "folder"))
    throw pathError(written, `is a ${old.kind} already`);
  if (entry && isArtifact(path)) throw pathError(written, "is among the artifacts, which only commands make");
  if (path === "" && !entry) throw pathError(written, "is the workspace itself");
  return path === "" ? null : path;
}

async function read({ tree, packs, limits }: Place, job: Extract<FileJob, { kind: "read" }>): Promise<Uint8Array> {
  const { entry } = find(tree, job.path, "file");
  const { offset = 0, length = Number.POSITIVE_INFINITY } = job;
  const end = Math.min(sizeOf(entry), offset + length);
  if (end <= offset) return new Uint8Array();
  assertWithin("the size of one read", end - offset, "valueBytes", limits);
  const first = Math.floor(offset / PACK_BYTES);
  const bytes = await readWhole(packs, entry.pieces.slice(first, Math.ceil(end / PACK_BYTES)));
  return bytes.subarray(offset - first * PACK_BYTES, end - first * PACK_BYTES);
}

async function write(
  place: Place,
  job: Extract<FileJob, { kind: "write" }>,
  content: Uint8Array,
): Promise<FileChange[]> {
  const entry: FileEntry = { kind: "file", mode: 0, mtime: Date.now(), pieces: [["", content.length, "", 0]] };
  const path = destinationOf(place.tree, bytesOfText(job.path), entry) as FilePath;
  assertRoom(place, [[path, entry]]);
  const old = place.tree.get(path);
  const writer = new PackWriter(place.packs);
  const pieces = await writer.addFile([content]);
  await writer.finish();
  return [[path, { ...entry, mode: job.mode ?? (old?.kind === "file" ? old.mode : DEFAULT_FILE_MODE), pieces }]];
}

function list(tree: FileTree, written: string, recursive = false): object[] {
  const { path: folder } = find(tree, written, "folder");
  const found: [FilePath, FileEntry][] = [];
  // A walk gives all of a folder's own entries first.
  for (const item of tree.walk(folder)) {
    if (!recursive && splitPath(item[0])[0] !== folder) break;
    if (isArtifact(folder) || !isArtifact(item[0])) found.push(item);
  }
  return found.sort(([a], [b]) => (a < b ? -1 : 1)).map(([path, entry]) => describe(path, entry));
}

function parcelOf({ tree, packs }: Place, paths: string[]): Promise<Parcel> {
  const entries = new Map<FilePath, FileEntry>();
  for (const written of new Set(paths)) {
    const { path, entry } = find(tree, written);
    if (isArtifact(path)) throw pathError(path, "is an artifact, which cannot be granted");
    // What a link leads to goes under the link's name, which is what the recipient will be told.
    const names = namesIn(bytesOfText(written)) as string[];
    const top = names.includes("..") ? path : names.join("/");
    if (entries.has(top)) continue;
    if (top !== "") entries.set(top, entry);
    for (const [inner, it] of tree.walk(path))
      if (!isArtifact(inner)) entries.set(joinPath(top, path === "" ? inner : inner.slice(path.length + 1)), it);
  }
  return wrapParcel(new PackWriter(packs), packs.origin, [...entries]);
}

export async function doFileJob(place: Place, job: FileJob, bulk: Uint8Array): Promise<Done> {
  const { tree } = place;
  switch (job.kind) {
    case "read":
      return { result: await read(place, job) };
    case "write":
      return { changes: await write(place, job, bulk) };
    case "list":
      return { result: list(tree, job.path, job.recursive) };
    case "parcel":
      return { result: await parcelOf(place, job.paths) };
    case "stat": {
      const path = tree.resolve(bytesOfText(job.path), false);
      const entry = tree.get(path);
      return { result: entry && describe(path, entry) };
    }
    default: {
      const entry = job.kind === "mkdir" ? DEFAULT_FOLDER : null;
      const path = destinationOf(tree, bytesOfText(job.path), entry);
      const changes: FileChange[] = path === null || !!tree.get(path) === !!entry ? [] : [[path, entry]];
      assertRoom(place, changes);
      return { changes };
    }
  }
}

export function assertSameOrigin(packs: Packs, parcel: Parcel): void {
  if (parcel.origin !== packs.origin)
    throw new DormouseError("not_found", "the session was deleted while its files were on their way");
}

/** The changes that put a parcel's files into the workspace. */
export async function unpack(place: Place, parcel: Parcel): Promise<FileChange[]> {
  assertSameOrigin(place.packs, parcel);
  const changes: FileChange[] = [];
  for (const [written, entry] of await openParcel(place.packs, parcel)) {
    const path = destinationOf(place.tree, written, entry);
    if (path !== null) changes.push([path, entry]);
  }
  assertRoom(place, changes);
  return changes;
}
