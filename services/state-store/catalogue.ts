import { type Address, partsOf } from "../../libs/protocol/address.ts";
import { DormouseError } from "../../libs/protocol/errors.ts";
import type { SessionInfo, StoreApi } from "../../libs/protocol/store.ts";
import { type ImageReply, type InfoReply, imageOf, infoOf } from "./replies.ts";
import type { Scripts } from "./scripts.ts";

type Catalogue = Pick<StoreApi, "describe" | "clearFault" | "open" | "listSessions" | "erase">;

/** No UTF-8 text has this byte, so it sorts after every id with a given start. */
const LAST_BYTE = Buffer.of(0xff);

const bound = (kind: "[" | "(", ...parts: Buffer[]): Buffer => Buffer.concat([Buffer.from(kind), ...parts]);

/** Looks at sessions without waking them, and erases them. */
export function catalogue(scripts: Scripts): Catalogue {
  const describe = async ({ address }: { address: Address }): Promise<SessionInfo | null> => {
    const reply = await scripts.onOwner<[InfoReply] | null>("describe", address, 0);
    return reply && infoOf(reply[0]);
  };

  return {
    describe,

    clearFault: ({ address }) => scripts.onOwner("fault", address, "", ""),

    async open({ address }) {
      const reply = await scripts.onOwner<[InfoReply, ImageReply] | null>("describe", address, 1);
      return reply && { info: infoOf(reply[0]), image: imageOf(reply[1]) };
    },

    async listSessions({ agentPath, prefix, after, limit }) {
      const start = Buffer.from(prefix);
      const last = after === undefined ? undefined : Buffer.from(after);
      const from = last && last.compare(start) >= 0 ? bound("(", last) : bound("[", start);
      const to = bound("(", start, LAST_BYTE);
      const pages = Array.from({ length: scripts.partitions }, (_, partition) =>
        scripts.onPartition<Buffer[]>("list", partition, agentPath, from, to, limit),
      );
      const ids = (await Promise.all(pages)).flat().sort(Buffer.compare).slice(0, limit);
      const infos = await Promise.all(
        ids.map((id) => describe({ address: `${agentPath}.${id.toString("base64url")}` })),
      );
      return ids.map((id, index) => ({ sessionId: id.toString(), info: infos[index] ?? null }));
    },

    async erase({ address }) {
      const reply = await scripts.onOwner<InfoReply | Buffer | null>("erase", address, partsOf(address).sessionId);
      if (Buffer.isBuffer(reply))
        throw new DormouseError("unavailable", "the session's messages to other agents are still on their way");
      const info = reply && infoOf(reply);
      if (!info?.unfinished || info.fault) return info;
      throw new DormouseError(
        "session_busy",
        `the session has ${info.unfinished} unfinished tasks: cancel them, or delete it once they end`,
      );
    },
  };
}
