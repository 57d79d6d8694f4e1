import { randomUUID } from "node:crypto";
import { mkdir, open, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { ObjectStorage } from "./object-storage.ts";

export function folderStorage(folder: string): ObjectStorage {
  return {
    async put(key, bytes) {
      const path = join(folder, key);
      const firstMade = await mkdir(dirname(path), { recursive: true, mode: 0o700 });
      const draft = `${path}.${randomUUID()}`;
      const file = await open(draft, "w", 0o600);
      await file
        .writeFile(bytes)
        .then(() => file.sync())
        .finally(() => file.close());
      await rename(draft, path);
      // A new name is only durable once its folder is synced too.
      for (let made = path; made.length >= (firstMade ?? path).length; made = dirname(made)) {
        const parent = await open(dirname(made));
        await parent.sync().finally(() => parent.close());
      }
    },
    async read(key, offset, length) {
      const file = await open(join(folder, key)).catch((error) =>
        error.code === "ENOENT" ? null : Promise.reject(error),
      );
      if (!file) return null;
      const { buffer, bytesRead } = await file
        .read(Buffer.allocUnsafe(length), 0, length, offset)
        .finally(() => file.close());
      return buffer.subarray(0, bytesRead);
    },
    removeAll: (prefix) => rm(join(folder, prefix), { recursive: true, force: true }),
  };
}
