import { decode, detach, encode } from "../protocol/codec.ts";
import type { FileChange, WorkspaceSnapshot } from "../protocol/workspace.ts";
import { FileTree } from "./file-tree.ts";

/** What a session's workspace records add up to. Files are only decoded once somebody looks, which most turns do not. */
export class WorkspaceFold {
  /** The background processes that a new sandbox starts with, by name: each a `Launch` as MessagePack. */
  readonly restarts = new Map<string, Uint8Array>();
  /** Of the encoded parts. */
  bytes = 0;
  #parts: Uint8Array[] = [];
  #decoded = 0;
  readonly #tree = new FileTree();

  constructor({ parts, restarts }: WorkspaceSnapshot = { parts: [], restarts: [] }) {
    for (const part of parts) this.add(part);
    for (const [name, launch] of restarts) this.setRestart(name, launch);
  }

  get tree(): FileTree {
    for (; this.#decoded < this.#parts.length; this.#decoded++)
      this.#tree.apply(decode<FileChange[]>(this.#parts[this.#decoded] as Uint8Array));
    return this.#tree;
  }

  add(part: Uint8Array): void {
    this.#parts.push(detach(part));
    this.bytes += part.length;
  }

  setRestart(name: string, launch: Uint8Array | undefined): void {
    if (launch) this.restarts.set(name, detach(launch));
    else this.restarts.delete(name);
  }

  /** Differences are merged once they outweigh the manifest that they began from. */
  takeSnapshot(): WorkspaceSnapshot {
    if (this.bytes > 2 * (this.#parts[0]?.length ?? 0)) {
      const whole = encode([...this.tree.walk()]);
      this.#parts = [];
      this.bytes = 0;
      this.add(whole);
      this.#decoded = 1;
    }
    return { parts: [...this.#parts], restarts: [...this.restarts] };
  }
}
