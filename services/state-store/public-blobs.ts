import { headers, type Msg } from "@nats-io/transport-node";
import type { Bus, Unsubscribe } from "../../libs/bus/bus.ts";
import { checkAddress } from "../../libs/protocol/address.ts";
import { DormouseError, refusalOf } from "../../libs/protocol/errors.ts";
import { assertWithin, type Limits } from "../../libs/protocol/limits.ts";
import { BLOB_ID, CHUNK_BYTES } from "../../libs/protocol/payload.ts";
import type { BlobStore, ChunkName } from "../../libs/protocol/store.ts";
import { publicSubjects } from "../../libs/protocol/subjects.ts";

const EMPTY = new Uint8Array(0);
/** A reply goes where the caller says, with this service's rights: so only to inboxes, never into the fleet. */
const FLEET_SUBJECT = /^(?:dormouse\.|\$)/;

/** Lets programs on NATS move inputs and outputs that are too large for one message. */
export function servePublicBlobs(bus: Bus, blobs: BlobStore, limits: Limits): Unsubscribe {
  const chunkNameOf = (subject: string): ChunkName => {
    const tokens = subject.split(".");
    const [id = "", index = ""] = tokens.slice(-2);
    const owner = tokens.slice(-5, -2).join(".");
    checkAddress(owner, limits);
    if (!BLOB_ID.test(id) || !/^\d{1,9}$/.test(index)) {
      throw new DormouseError("invalid_request", "the subject must end in a blob's id and a chunk's number");
    }
    return { owner, id, index: Number(index) };
  };

  const verbs = {
    async put({ subject, data }: Msg): Promise<Uint8Array> {
      const name = chunkNameOf(subject);
      if (data.length > CHUNK_BYTES)
        throw new DormouseError("limit_exceeded", `a chunk is at most ${CHUNK_BYTES} bytes`);
      assertWithin("the size of the input", name.index * CHUNK_BYTES + data.length, "valueBytes", limits);
      await blobs.putChunk({ ...name, data });
      return EMPTY;
    },
    async get({ subject }: Msg): Promise<Uint8Array> {
      const chunk = await blobs.getChunk(chunkNameOf(subject));
      if (chunk) return chunk;
      throw new DormouseError("not_found", "there is no such chunk");
    },
  };

  const answer = (verb: keyof typeof verbs, message: Msg): void => {
    const { reply } = message;
    if (!reply || FLEET_SUBJECT.test(reply)) return;
    verbs[verb](message).then(
      (data) => bus.publish(reply, data),
      (error) => {
        const refusal = refusalOf(error);
        const header = headers();
        header.set("Dormouse-Error", refusal.code);
        bus.publish(reply, Buffer.from(refusal.message), { headers: header });
      },
    );
  };
  const stops = (["put", "get"] as const).map((verb) =>
    bus.subscribe(`${publicSubjects.blobs(verb)}.*.*.*.*.*`, (message) => answer(verb, message), "servers"),
  );
  return () => {
    for (const stop of stops) stop();
  };
}
