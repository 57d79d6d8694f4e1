import type { FileChange } from "../protocol/workspace.ts";
import { type FileTree, isSameEntry } from "../session/file-tree.ts";

/** A tree as it will be once some changes are applied. Telling whether it has got there costs only those changes. */
export class TreeMark {
  readonly #tree: WeakRef<FileTree>;
  readonly #revision: number;
  #unseen: FileChange[];

  /** Each change must alter the tree. */
  constructor(tree: FileTree, changes: FileChange[] = []) {
    this.#tree = new WeakRef(tree);
    this.#revision = tree.revision + changes.length;
    this.#unseen = changes;
  }

  matches(tree: FileTree): boolean {
    if (tree !== this.#tree.deref() || tree.revision !== this.#revision) return false;
    if (!this.#unseen.every(([path, entry]) => (entry ? isSameEntry(tree.get(path), entry) : !tree.get(path))))
      return false;
    this.#unseen = [];
    return true;
  }
}
