import { randomUUID } from "node:crypto";
import { mkdir, open, opendir, rename, rm, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { ObjectStorage, StoredObject } from "./object-storage.ts";

const PAGE_KEYS = 1000;
const DRAFT = /\.[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;
/** A draft this old was left by a `put` that failed or was killed. */
const STALE_DRAFT_MS = 3_600_000;

const nullIfAbsent = (error: NodeJS.ErrnoException): Promise<null> =>
  error.code === "ENOENT" ? Promise.resolve(null) : Promise.reject(error);

export function folderStorage(folder: string): ObjectStorage {
  async function remove(keys: string[]): Promise<void> {
    for (const key of keys) await rm(join(folder, key), { force: true });
  }

  /** Removes the stale drafts that it meets. */
  async function* walk(prefix: string): AsyncGenerator<StoredObject> {
    for await (const entry of (await opendir(join(folder, prefix)).catch(nullIfAbsent)) ?? []) {
      const key = prefix + entry.name;
      const file = await stat(join(folder, key)).catch(nullIfAbsent);
      if (!file) continue;
      if (file.isDirectory()) yield* walk(`${key}/`);
      else if (!DRAFT.test(key)) yield { key, size: file.size, storedAt: Math.floor(file.mtimeMs) };
      else if (Date.now() - file.mtimeMs > STALE_DRAFT_MS) await remove([key]);
    }
  }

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
      const file = await open(join(folder, key)).catch(nullIfAbsent);
      if (!file) return null;
      const { buffer, bytesRead } = await file
        .read(Buffer.allocUnsafe(length), 0, length, offset)
        .finally(() => file.close());
      return buffer.subarray(0, bytesRead);
    },
    async *list(prefix) {
      const page: StoredObject[] = [];
      for await (const object of walk(prefix)) if (page.push(object) === PAGE_KEYS) yield page.splice(0);
      if (page.length > 0) yield page;
    },
    remove,
    removeAll: (prefix) => rm(join(folder, prefix), { recursive: true, force: true }),
  };
}
