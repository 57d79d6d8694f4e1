import { DormouseError } from "../protocol/errors.ts";
import { pathError } from "../protocol/file-path.ts";
import { assertWithin, type Limits } from "../protocol/limits.ts";
import { ARTIFACTS, type FilePath, isArtifact, PACK_BYTES } from "../protocol/workspace.ts";

/** With the rest of their entries, names up to this size fit the longest list that a parcel can have. */
const MAX_NAME_BYTES = 64 * PACK_BYTES;

/** Refuses files that no workspace could hold, before they are stored. The session checks them again, beside its own. */
export class ParcelLimits {
  readonly #limits: Limits;
  readonly #diskBytes: number;
  #entries = 0;
  #nameBytes = 0;
  #bytes = 0;

  constructor({ limits, codeSandbox }: { limits: Limits; codeSandbox: { diskBytes: number } }) {
    this.#limits = limits;
    this.#diskBytes = codeSandbox.diskBytes;
  }

  addEntry(path: FilePath, linkTarget = ""): void {
    if (isArtifact(path)) throw pathError(path, `is in ${ARTIFACTS}, which is only for commands' output`);
    assertWithin("the number of files", ++this.#entries, "workspaceFiles", this.#limits);
    this.#nameBytes += path.length + linkTarget.length;
    if (this.#nameBytes > MAX_NAME_BYTES)
      throw new DormouseError("limit_exceeded", `the files' paths add up to over ${MAX_NAME_BYTES} bytes: send fewer`);
  }

  addBytes(bytes: number): void {
    this.#bytes += bytes;
    if (this.#bytes <= this.#diskBytes) return;
    const message = `the size of the files is over the limit codeSandbox.diskBytes (${this.#diskBytes})`;
    throw new DormouseError("limit_exceeded", message);
  }
}
