import pLimit from "p-limit";
import type { Config } from "../../libs/platform/config.ts";
import type { Address } from "../../libs/protocol/address.ts";
import { pathError } from "../../libs/protocol/file-path.ts";
import { type FileChange, type PackStore, type Parcel, sizeOf } from "../../libs/protocol/workspace.ts";
import { ParcelLimits } from "../../libs/transfer/parcel-limits.ts";
import { PackWriter } from "../../libs/workspace/packs.ts";
import { openParcel, wrapParcel } from "../../libs/workspace/parcel.ts";
import { repack } from "../../libs/workspace/repack.ts";

/** The others wait, as many as the outbox lets out. */
const COPIES_AT_ONCE = 3;

type Settings = Pick<Config, "limits" | "codeSandbox">;

/** Gives the same files among the recipient's packs. */
export type Grant = (from: Address, to: Address, files: Parcel) => Promise<Parcel>;

function assertGrantable(changes: FileChange[], settings: Settings): void {
  const limits = new ParcelLimits(settings);
  for (const [path, entry] of changes) {
    if (!entry) throw pathError(path, "is a removal, which cannot be granted");
    limits.addEntry(path, entry.kind === "link" ? entry.target : "");
    limits.addBytes(sizeOf(entry));
  }
}

/** Packs just the granted pieces anew, so that the sender's other files stay its own. A repeat makes the same packs. */
export function granting(store: PackStore, settings: Settings): Grant {
  const inTurn = pLimit(COPIES_AT_ONCE);

  async function copy(from: Address, to: Address, files: Parcel): Promise<Parcel> {
    const source = { store, address: from, origin: files.origin };
    const changes = await openParcel(source, files);
    assertGrantable(changes, settings);
    const origin = await store.originOf({ address: to });
    const writer = new PackWriter({ store, address: to, origin });
    await repack(source, writer, changes);
    return wrapParcel(writer, origin, changes);
  }

  return (from, to, files) => inTurn(copy, from, to, files);
}
