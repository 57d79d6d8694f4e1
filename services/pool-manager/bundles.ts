import { joinChunks } from "../../libs/journal/blobs.ts";
import type { Bundle } from "../../libs/protocol/api.ts";
import type { StoreApi } from "../../libs/protocol/store.ts";

export interface BundleName {
  tenant: string;
  version: string;
  size: number;
}

/** A node holds no storage credentials, so bundles reach it through the state-store. */
export async function fetchBundle(store: StoreApi, { tenant, version, size }: BundleName): Promise<Bundle> {
  const bytes = await joinChunks(size, (index) => store.readBundle({ tenant, version, size, index }));
  return JSON.parse(new TextDecoder().decode(bytes));
}
