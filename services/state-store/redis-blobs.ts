import { errorOf } from "../../libs/protocol/errors.ts";
import { BLOB_ID } from "../../libs/protocol/payload.ts";
import type { BlobStore } from "../../libs/protocol/store.ts";
import { STORE_FULL } from "../../libs/session/inbox.ts";
import { asBuffer, type Scripts } from "./scripts.ts";
import type { Archives } from "./tiers/archives.ts";
import type { PlaceReply } from "./tiers/format.ts";

/** Without `archives`, only what is in Redis is found. */
export function redisBlobs(scripts: Scripts, isFull: () => boolean, archives?: Archives): BlobStore {
  return {
    async putChunk({ owner, id, index, data, finishing }) {
      if (!finishing && isFull()) throw errorOf(STORE_FULL);
      await scripts.onOwner("put-chunk", owner, id, index, asBuffer(data));
    },
    async getChunk({ owner, id, index }) {
      const reply = await scripts.onOwner<Buffer | PlaceReply | null>("get-chunk", owner, id, index);
      if (!Array.isArray(reply)) return reply;
      // An id becomes part of an object's key.
      if (!archives || !BLOB_ID.test(id) || !Number.isSafeInteger(index)) return null;
      return archives.read(owner, reply, (archive) => archive.chunk(id, index));
    },
  };
}
