import { closeSync } from "node:fs";
import {
  type Calls,
  type FileRange,
  fingerprintOf,
  overDisk,
  pagesOf,
  type ScanPage,
  type Settings,
} from "../protocol/code-guest.ts";
import { splitPath } from "../protocol/file-path.ts";
import type { FileChange, FilePath } from "../protocol/workspace.ts";
import { FileTree } from "../session/file-tree.ts";
import type { Commands } from "./commands.ts";
import { modeOf, mtimeOf, openFile, READABLE, readInto, Visit } from "./disk.ts";
import { openForWriting } from "./open-files.ts";
import { Restore } from "./restore.ts";
import { Scan } from "./scan.ts";

type Opener = (path: FilePath) => ReturnType<typeof openFile>;

/** Lets `work` open files, never through a link. */
function reading<Result>(work: (open: Opener) => Result): Result {
  const visit = new Visit(READABLE);
  try {
    return work((path) => (visit.enter(splitPath(path)[0]) ? openFile(path) : undefined));
  } finally {
    visit.leave();
  }
}

/** The supervisor's end of the workspace, with its copy of the node's mirror. */
export class Files {
  settings: Pick<Settings, "exclude" | "diskBytes"> = { exclude: [], diskBytes: Number.POSITIVE_INFINITY };
  readonly #commands: Commands;
  readonly #mirror = new FileTree();
  readonly #restore = new Restore();
  #pages: FileChange[][] = [];
  #busy = false;
  #unsure = false;
  #backgroundFiles = new Set<string>();
  #pinned: { path: FilePath; fd: number } | undefined;

  constructor(commands: Commands) {
    this.#commands = commands;
  }

  async scan({ maxFiles, holdBack, thorough }: Calls["scan"][0]): Promise<ScanPage> {
    this.#unpin();
    const writers = () => (holdBack ? this.#commands.divide().ofCommands : []);
    // Asked first: a process that ends during the scan may have written behind it.
    const { others } = this.#commands.divide();
    this.#busy = others.length > 0;
    const open = openForWriting(others);
    const backgroundFiles = new Set([...this.#backgroundFiles, ...open]);
    const scan = new Scan(this.#mirror, { ...this.settings, maxFiles, writers, backgroundFiles, thorough });
    const changes = await scan.changes();
    this.#unsure = scan.unsure;
    this.#backgroundFiles = scan.unsure ? backgroundFiles : open;
    this.#mirror.apply(changes);
    this.#pages = pagesOf(changes);
    return this.nextPage();
  }

  nextPage(): ScanPage {
    return { changes: this.#pages.shift() ?? [], more: this.#pages.length > 0, busy: this.#busy, unsure: this.#unsure };
  }

  fingerprint(): string {
    return fingerprintOf(this.#mirror.walk());
  }

  read(ranges: FileRange[]): Uint8Array[] {
    return reading((open) => ranges.map((range) => this.#readRange(range, open)));
  }

  pin(path: FilePath): Calls["pin"][1] {
    this.#unpin();
    const opened = reading((open) => open(path));
    if (!opened) return null;
    const { fd, stats } = opened;
    this.#pinned = { path, fd };
    return { mode: modeOf(stats), mtime: mtimeOf(stats), size: stats.size };
  }

  amend(changes: FileChange[]): void {
    this.#unpin();
    this.#mirror.apply(changes);
  }

  place(changes: FileChange[]): void {
    this.#mirror.apply(changes);
    this.#withinDisk(() => {
      for (const change of changes) this.#restore.place(change);
    });
  }

  write({ parts }: Calls["write"][0]): void {
    this.#withinDisk(() => {
      for (const part of parts) this.#restore.write(...part);
    });
  }

  seal(): Promise<void> {
    return this.#restore.seal();
  }

  #readRange([path, offset, length]: FileRange, open: Opener): Uint8Array {
    const pinned = this.#pinned?.path === path ? this.#pinned : undefined;
    const fd = (pinned ?? open(path))?.fd;
    if (fd === undefined) return new Uint8Array(0);
    try {
      return readInto(Buffer.allocUnsafe(length), fd, offset);
    } finally {
      if (!pinned) closeSync(fd);
    }
  }

  #withinDisk(work: () => void): void {
    try {
      work();
    } catch (error) {
      throw (error as NodeJS.ErrnoException).code === "ENOSPC" ? overDisk(this.settings.diskBytes) : error;
    }
  }

  #unpin(): void {
    if (this.#pinned) closeSync(this.#pinned.fd);
    this.#pinned = undefined;
  }
}
