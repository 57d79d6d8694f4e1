import { errorOf } from "../../libs/protocol/errors.ts";
import type { BlobStore } from "../../libs/protocol/store.ts";
import { STORE_FULL } from "../../libs/session/inbox.ts";
import { asBuffer, type Scripts } from "./scripts.ts";

export function redisBlobs(scripts: Scripts, isFull: () => boolean): BlobStore {
  return {
    async putChunk({ owner, id, index, data, finishing }) {
      if (!finishing && isFull()) throw errorOf(STORE_FULL);
      await scripts.onOwner("put-chunk", owner, id, index, asBuffer(data));
    },
    getChunk: ({ owner, id, index }) => scripts.onOwner("get-chunk", owner, id, index),
  };
}
