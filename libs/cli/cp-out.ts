import { once } from "node:events";
import { lstat } from "node:fs/promises";
import { join, posix } from "node:path";
import type { Files } from "../client/index.ts";
import { DormouseError } from "../protocol/errors.ts";
import { bytesOfText, pathError } from "../protocol/file-path.ts";
import { readTar } from "../transfer/tar-reader.ts";
import type { Progress } from "./cp-progress.ts";
import { orMissing, saveFile, saveFolder } from "./cp-save.ts";
import { neutralise } from "./terminal.ts";

const bytesIn = (response: Response): AsyncIterable<Uint8Array> => response.body as AsyncIterable<Uint8Array>;

/** As it is to a pipe or a file, and as harmless text to a terminal. */
async function show(response: Response): Promise<void> {
  const { stdout } = process;
  const decoder = new TextDecoder();
  for await (const data of bytesIn(response)) {
    const shown = stdout.isTTY ? neutralise(decoder.decode(data, { stream: true })) : data;
    if (!stdout.write(shown)) await once(stdout, "drain");
  }
}

/** Where the copy goes: inside the target if that is a folder, under the name that the user wrote. */
async function placeFor(source: string, target: string): Promise<string> {
  const stats = await orMissing(lstat(target));
  // An earlier copy may have made it.
  if (stats?.isSymbolicLink())
    throw pathError(bytesOfText(target), "is a link: end it with a slash to copy into the folder that it leads to");
  if (stats && !stats.isFile() && !stats.isDirectory())
    throw pathError(bytesOfText(target), "is not a file or a folder: write - for standard output");
  const name = posix.basename(source);
  if (!stats?.isDirectory()) return target;
  return name === "" || name === "." ? `${target}/` : join(target, name);
}

export async function copyOut(files: Files, source: string, target: string, progress: Progress): Promise<void> {
  const entry = await files.stat(source);
  if (target === "-") {
    if (entry.kind === "file") return show(await files.read(entry));
    if (!process.stdout.isTTY) return show(await files.readTar(entry));
    throw new DormouseError(
      "invalid_request",
      "a folder goes to standard output as tar: send that to a file or a pipe",
    );
  }
  const mode = Number.parseInt(entry.mode, 8);
  const place = await placeFor(source, target);
  if (entry.kind === "file") {
    if (place.endsWith("/")) throw pathError(bytesOfText(target), "is not a folder that exists");
    progress.start(entry.size);
    const content = progress.count(bytesIn(await files.read(entry)));
    const file = { mode, mtime: Date.parse(entry.modified_at), content };
    await saveFile(bytesOfText(place), file);
  } else {
    progress.start();
    await saveFolder(bytesOfText(place), readTar(bytesIn(await files.readTar(entry))), progress, mode);
  }
  progress.finish(place);
}
