import { decode, detach, encode } from "../protocol/codec.ts";
import type { Launch, WorkspaceChange } from "../protocol/workspace.ts";
import { FileTree } from "./file-tree.ts";

/** What a session's `filed` records add up to. They are only decoded once somebody looks, which most turns do not. */
export class WorkspaceFold {
  /** Of the encoded parts. */
  bytes = 0;
  #parts: Uint8Array[] = [];
  #decoded = 0;
  #firstBytes = 0;
  readonly #tree = new FileTree();
  readonly #restarts = new Map<string, Launch>();

  constructor(parts: Uint8Array[]) {
    for (const part of parts) this.add(part);
  }

  get tree(): FileTree {
    this.#catchUp();
    return this.#tree;
  }

  /** The background processes that a new sandbox starts with. */
  get restarts(): ReadonlyMap<string, Launch> {
    this.#catchUp();
    return this.#restarts;
  }

  add(part: Uint8Array): void {
    if (this.#parts.push(detach(part)) === 1) this.#firstBytes = part.length;
    this.bytes += part.length;
  }

  /** For a snapshot. Differences are merged once they outweigh the manifest that they began from. */
  compacted(): Uint8Array[] {
    if (this.bytes > 2 * this.#firstBytes) {
      const whole: WorkspaceChange = { files: [...this.tree.walk()], restarts: [...this.#restarts] };
      this.#parts = [];
      this.bytes = 0;
      this.add(encode(whole));
      this.#decoded = 1;
    }
    return [...this.#parts];
  }

  #catchUp(): void {
    for (; this.#decoded < this.#parts.length; this.#decoded++) {
      const { files, restarts = [] } = decode<WorkspaceChange>(this.#parts[this.#decoded] as Uint8Array);
      this.#tree.apply(files);
      for (const [name, launch] of restarts) {
        if (launch) this.#restarts.set(name, launch);
        else this.#restarts.delete(name);
      }
    }
  }
}
