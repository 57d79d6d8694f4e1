import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";

const REPOSITORY = join(import.meta.dirname, "../..");

/** A web server for folders of this repository. It counts requests, so it is a witness that owes nothing to the fleet. */
export class Library {
  readonly #folders = new Map<string, string[]>();
  readonly #texts = new Map<string, string>();
  readonly #requests = new Map<string, number>();
  readonly #interruptions = new Map<string, () => Promise<void>>();
  readonly #server = createServer(async ({ url = "" }, response) => {
    const path = url.slice(1);
    this.#requests.set(path, this.requestsFor(path) + 1);
    const interruption = this.#interruptions.get(path);
    this.#interruptions.delete(path);
    await interruption?.();
    response.writeHead(this.#texts.has(path) ? 200 : 404).end(this.#texts.get(path));
  });

  /** Gives its host and port. */
  async open(): Promise<string> {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    return `127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  close(): void {
    this.#server.close();
    this.#server.closeAllConnections();
  }

  /** Serves a folder's files from now on, and at `folder/` their names, which it also gives. */
  publish(folder: string): string[] {
    const entries = readdirSync(join(REPOSITORY, folder), { withFileTypes: true });
    const files = entries.filter((entry) => entry.isFile()).map(({ name }) => `${folder}/${name}`);
    for (const file of files) this.#texts.set(file, readFileSync(join(REPOSITORY, file), "utf8"));
    this.#texts.set(`${folder}/`, JSON.stringify(files));
    this.#folders.set(folder, files);
    return files;
  }

  /** The next request for this file is answered only after `interruption`. */
  interruptAt(file: string, interruption: () => Promise<void>): void {
    this.#interruptions.set(file, interruption);
  }

  requestsFor(path: string): number {
    return this.#requests.get(path) ?? 0;
  }

  get totalRequests(): number {
    return [...this.#requests.values()].reduce((sum, count) => sum + count, 0);
  }

  /** How often each of a folder's files has the word, found without an index. */
  search(folder: string, word: string): Map<string, number> {
    const pattern = new RegExp(`(?<![a-z])${word}(?![a-z])`, "gi");
    const mentionsIn = (file: string): number => this.#texts.get(file)?.match(pattern)?.length ?? 0;
    const files = this.#folders.get(folder) ?? [];
    return new Map(files.filter(mentionsIn).map((file) => [file, mentionsIn(file)]));
  }
}
