import { LRUCache } from "lru-cache";
import { loadFold } from "../../../libs/journal/load.ts";
import type { Address } from "../../../libs/protocol/address.ts";
import type { StoreApi } from "../../../libs/protocol/store.ts";
import type { FileTree } from "../../../libs/session/file-tree.ts";

/** As they are encoded. A larger one is kept by itself. */
const KEPT_BYTES = 8 * 1024 * 1024;
const MOST_KEPT = 256;
const KEPT_MS = 30_000;

export interface Manifest {
  origin: number;
  tree: FileTree;
  bytes: number;
}

/** Gives a function that reads a session's latest manifest without waking it, or undefined if there is no session. */
export function manifests(store: StoreApi): (address: Address) => Promise<Manifest | undefined> {
  const kept = new LRUCache<string, Manifest, Address>({
    max: MOST_KEPT,
    maxSize: KEPT_BYTES,
    sizeCalculation: ({ bytes }) => Math.min(bytes + 1, KEPT_BYTES),
    ttl: KEPT_MS,
    ttlAutopurge: true,
    // Whoever waits for a load gets it, even if it is pushed out meanwhile.
    ignoreFetchAbort: true,
    async fetchMethod(_key, _stale, { context: address }) {
      const opened = await store.open({ address });
      if (!opened) return undefined;
      const { tree, bytes } = (await loadFold(store, address, opened.image)).workspace;
      return { origin: opened.image.origin, tree, bytes };
    },
  });
  return async (address) => {
    const info = await store.describe({ address });
    // No two incarnations share a head. After a failover two commits might, but not their time as well.
    return info ? kept.fetch(`${address} ${info.head} ${info.updatedAt}`, { context: address }) : undefined;
  };
}
