import type { FileChange, FileEntry, Piece } from "../protocol/workspace.ts";
import type { FileTree } from "../session/file-tree.ts";
import { TreeMark } from "./tree-mark.ts";

/** Where a tree's pieces are stored, by hash. It is only built anew when the tree has changed by other hands. */
export class PieceIndex {
  readonly #pieces = new Map<string, { piece: Piece; uses: number }>();
  #mark: TreeMark | undefined;

  catchUp(tree: FileTree): void {
    if (this.#mark?.matches(tree)) return;
    this.#pieces.clear();
    for (const [, entry] of tree.walk()) this.#count(entry, 1);
    this.#mark = new TreeMark(tree);
  }

  find(hash: string, size: number): Piece | undefined {
    const piece = this.#pieces.get(hash)?.piece;
    return piece?.[1] === size ? piece : undefined;
  }

  /** Takes in changes that are about to be applied to the tree. */
  expect(tree: FileTree, changes: FileChange[]): void {
    if (!this.#mark?.matches(tree)) {
      this.#mark = undefined;
      return;
    }
    for (const [, entry] of changes) this.#count(entry, 1);
    for (const [path, entry] of changes) {
      this.#count(tree.get(path), -1);
      if (entry?.kind !== "folder") for (const [, gone] of tree.walk(path)) this.#count(gone, -1);
    }
    this.#mark = new TreeMark(tree, changes);
  }

  #count(entry: FileEntry | null | undefined, by: 1 | -1): void {
    if (entry?.kind !== "file") return;
    for (const piece of entry.pieces) {
      const known = this.#pieces.get(piece[0]) ?? { piece, uses: 0 };
      known.uses += by;
      if (known.uses > 0) this.#pieces.set(piece[0], known);
      else this.#pieces.delete(piece[0]);
    }
  }
}
