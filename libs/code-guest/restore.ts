import { closeSync, constants, fchmodSync, fstatSync, futimesSync, openSync, symlinkSync, writeSync } from "node:fs";
import type { StoredFile } from "../protocol/code-guest.ts";
import { splitPath } from "../protocol/file-path.ts";
import { type FileChange, type FilePath, sizeOf } from "../protocol/workspace.ts";
import { onDisk, PLAINLY, remove, Visit, WRITABLE } from "./disk.ts";
import { type Signature, sign, signatureOf, untilTrusted, WORTH_WAITING_BYTES } from "./signatures.ts";

/** Node cuts a time down to whole microseconds, after the rounding of a fraction may have taken a little off. */
const HALF_MICROSECOND = 5e-7;

/** Writes the node's changes to disk. Old files go before any bytes come, so the disk never has to hold both. */
export class Restore {
  readonly #visit = new Visit(WRITABLE);
  readonly #unwritten = new Map<FilePath, { file: StoredFile; bytesLeft: number }>();
  #written: [StoredFile, Signature][] = [];

  place([path, entry]: FileChange): void {
    const [folder] = splitPath(path);
    if (!entry) {
      if (this.#visit.enter(folder)) remove(path);
      return;
    }
    if (entry.kind === "folder") {
      this.#visit.make(path, entry.mode);
      return;
    }
    this.#visit.make(folder);
    remove(path);
    if (entry.kind === "link") {
      symlinkSync(Buffer.from(entry.target, "latin1"), onDisk(path));
      return;
    }
    this.#unwritten.set(path, { file: entry, bytesLeft: sizeOf(entry) });
    if (entry.pieces.length === 0) this.write(path, 0, new Uint8Array(0));
  }

  write(path: FilePath, offset: number, data: Uint8Array): void {
    const unwritten = this.#unwritten.get(path);
    if (!unwritten) throw new Error("bytes came for a file that was not placed");
    const fd = openSync(onDisk(path), constants.O_WRONLY | constants.O_CREAT | PLAINLY, 0o600);
    try {
      for (let at = 0; at < data.length; ) at += writeSync(fd, data, at, data.length - at, offset + at);
      unwritten.bytesLeft -= data.length;
      if (unwritten.bytesLeft > 0) return;
      const { file } = unwritten;
      // As text, because Node takes a negative number to mean now.
      const mtime = String(file.mtime / 1000 + HALF_MICROSECOND);
      fchmodSync(fd, file.mode);
      futimesSync(fd, mtime, mtime);
      this.#unwritten.delete(path);
      this.#written.push([file, signatureOf(fstatSync(fd))]);
    } finally {
      closeSync(fd);
    }
  }

  async seal(): Promise<void> {
    this.#visit.leave();
    const written = this.#written.splice(0);
    const large = written.findLast(([, { size }]) => size >= WORTH_WAITING_BYTES);
    if (large) await untilTrusted(large[1]);
    const now = Date.now();
    for (const [file, signature] of written) sign(file, signature, now);
  }
}
