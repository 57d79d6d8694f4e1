import { type Calls, fingerprintOf, MAX_SCAN_BYTES, overDisk, pagesOf, weightOf } from "../protocol/code-guest.ts";
import { splitPath } from "../protocol/file-path.ts";
import { DEFAULT_LIMITS } from "../protocol/limits.ts";
import { type FileChange, type FileEntry, isArtifact, maxPathBytesFor, sizeOf } from "../protocol/workspace.ts";
import { FileTree, isSameEntry } from "../session/file-tree.ts";
import { download } from "./download.ts";
import type { GuestCommands } from "./guest-commands.ts";
import type { Packs } from "./packs.ts";
import { PieceIndex } from "./piece-index.ts";
import { ANSWER_TIME_MS, type Patience, type SupervisorLink } from "./supervisor-link.ts";
import { TreeMark } from "./tree-mark.ts";
import { Upload } from "./upload.ts";

/** The slowest that a sandbox may hash, read or write a disk's worth of files. */
const SLOWEST_BYTES_PER_MS = 2000;

export interface Collected {
  changes: FileChange[];
  /** Some process besides the supervisor and the running commands is alive. */
  busy: boolean;
  /** Only a thorough collect would show whether some files were written through a mapping. */
  unsure: boolean;
}

/** What the node knows to be in a sandbox's workspace. The supervisor keeps a copy. Use it from one task at a time. */
export class Mirror {
  readonly #link: SupervisorLink;
  readonly #commands: GuestCommands;
  readonly #diskBytes: number;
  readonly #inside = new FileTree();
  readonly #index = new PieceIndex();
  /** The tree that it is known to equal. */
  #equals: TreeMark | undefined;
  /** It has changes that were neither collected nor rolled back. */
  #isAhead = false;
  #expected: { changes: FileChange[]; after: TreeMark } | undefined;
  #mostFiles = DEFAULT_LIMITS.workspaceFiles;

  constructor(link: SupervisorLink, commands: GuestCommands, diskBytes: number) {
    this.#link = link;
    this.#commands = commands;
    this.#diskBytes = diskBytes;
  }

  /** Call just before these changes are applied to the tree, and the next restore need not compare it all. */
  expect(tree: FileTree, changes: FileChange[]): void {
    const isInStep = !this.#isAhead && this.#equals?.matches(tree);
    // Folders that a change only implies have no entry of their own here.
    const isPlain = changes.every(([path]) => !isArtifact(path) && tree.get(splitPath(path)[0])?.kind === "folder");
    this.#expected = isInStep && isPlain ? { changes, after: new TreeMark(tree, changes) } : undefined;
  }

  async restore(tree: FileTree, packs: Packs): Promise<void> {
    const expected = this.#expected;
    this.#expected = undefined;
    if (!this.#isAhead && this.#equals?.matches(tree)) return;
    if (tree.bytes > this.#diskBytes) throw overDisk(this.#diskBytes);
    const changes = expected?.after.matches(tree) ? expected.changes : this.#inside.changesTo(tree);
    this.#equals = new TreeMark(tree);
    this.#isAhead = false;
    this.#mostFiles = Math.max(this.#mostFiles, tree.count);
    if (changes.length === 0) return;
    this.#inside.apply(changes);
    await this.#orDestroy(download(this.#link, this.#patience(), packs, changes));
  }

  async collect(tree: FileTree, packs: Packs, maxFiles: number, thorough: boolean): Promise<Collected> {
    const patience = this.#patience();
    const endedBefore = this.#commands.started - this.#commands.running;
    const wasAhead = this.#isAhead;
    this.#mostFiles = Math.max(this.#mostFiles, maxFiles);
    const scanned = await this.#scan(patience, { maxFiles, holdBack: true, thorough });
    if (!this.#isAhead) return scanned;

    const found = wasAhead ? tree.changesTo(this.#inside) : scanned.changes;
    this.#index.catchUp(tree);
    const upload = new Upload(this.#link, patience, this.#index, packs);
    await upload.addMissing(found);
    const taken: FileChange[] = [];
    const amended: FileChange[] = [];
    let room = this.#diskBytes - this.#inside.bytes;
    for (const [path, entry] of found) {
      const located = entry?.kind === "file" ? upload.locate(entry) : entry;
      if (located !== undefined) {
        taken.push([path, located]);
        continue;
      }
      // It changed after the scan. If that may be a command's doing, it may be half written, and waits.
      room += sizeOf(entry);
      let retaken: FileEntry | null | undefined =
        this.#commands.started > endedBefore ? undefined : await upload.retake(path, room);
      if (retaken === undefined) retaken = tree.get(path)?.kind === "folder" ? null : (tree.get(path) ?? null);
      room -= sizeOf(retaken);
      amended.push([path, retaken]);
    }
    if (room < 0) throw overDisk(this.#diskBytes);
    await upload.finish();
    for (const changes of pagesOf(amended)) await this.#orDestroy(this.#link.call("amend", { changes }, patience));
    this.#inside.apply(amended);
    this.#isAhead = false;

    const changes = [...taken, ...amended].filter(([path, entry]) => !isSameEntry(tree.get(path) ?? null, entry));
    this.#equals = wasAhead || this.#equals?.matches(tree) ? new TreeMark(tree, changes) : undefined;
    this.#index.expect(tree, changes);
    return { ...scanned, changes };
  }

  async rescan(): Promise<{ changed: boolean; busy: boolean }> {
    const patience = this.#patience();
    const { busy } = await this.#orDestroy(
      this.#scan(patience, { maxFiles: this.#mostFiles, holdBack: false, thorough: false }),
    );
    const fingerprint = await this.#orDestroy(this.#link.call("fingerprint", {}, patience));
    if (fingerprint !== fingerprintOf(this.#inside.walk()))
      throw this.#link.condemn("has other files than it has told of");
    return { changed: this.#isAhead, busy };
  }

  /** A scan that fails at its first call has changed nothing. */
  async #scan(patience: Patience, request: Calls["scan"][0]): Promise<Collected> {
    const { maxFiles } = request;
    this.#expected = undefined;
    const inside = this.#inside;
    const changes: FileChange[] = [];
    const paths = new Set<string>();
    const mostChanges = inside.count + maxFiles;
    let weight = 0;
    let page = await this.#link.call("scan", request, patience);
    for (;;) {
      for (const change of page.changes) {
        const [path] = change;
        weight += weightOf(change);
        const isTooMuch = weight > MAX_SCAN_BYTES || changes.length >= mostChanges;
        if (isTooMuch || paths.has(path) || inside.get(splitPath(path)[0])?.kind !== "folder")
          throw this.#link.condemn("told of files that cannot be");
        paths.add(path);
        changes.push(change);
        inside.apply([change]);
        this.#isAhead = true;
      }
      if (!page.more) break;
      page = await this.#orDestroy(this.#link.call("nextPage", {}, patience));
    }
    if (inside.count > maxFiles || inside.pathBytes > maxPathBytesFor(maxFiles) || inside.bytes > this.#diskBytes)
      throw this.#link.condemn("told of more files than its limits allow");
    // Else an entry could be stored, and read, under a path that a later change has removed.
    if (changes.some(([path, entry]) => entry && inside.get(path) !== entry))
      throw this.#link.condemn("told of files that cannot be");
    return { changes, busy: page.busy, unsure: page.unsure };
  }

  /** For what leaves the mirror wrong if it fails. */
  async #orDestroy<Result>(work: Promise<Result>): Promise<Result> {
    try {
      return await work;
    } catch (error) {
      this.#link.destroy();
      throw error;
    }
  }

  #patience(): Patience {
    return { ms: ANSWER_TIME_MS + this.#diskBytes / SLOWEST_BYTES_PER_MS };
  }
}
