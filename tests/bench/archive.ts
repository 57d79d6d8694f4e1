import { randomBytes } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { pack } from "tar-stream";

export const randomText = (bytes: number): string => randomBytes(bytes / 2).toString("hex");

export function archiveOf(files: [path: string, content: string][]): Promise<Buffer> {
  const archive = pack();
  for (const [name, content] of files) archive.entry({ name }, content);
  archive.finalize();
  return buffer(archive);
}
