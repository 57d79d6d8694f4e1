import { type Address, partsOf } from "../../libs/protocol/address.ts";
import { DormouseError } from "../../libs/protocol/errors.ts";
import type { SessionInfo, StoreApi } from "../../libs/protocol/store.ts";
import { type ImageReply, type InfoReply, imageOf, infoOf } from "./replies.ts";
import type { Scripts } from "./scripts.ts";
import type { Archives } from "./tiers/archives.ts";
import type { PlaceReply } from "./tiers/format.ts";

type Catalogue = Pick<StoreApi, "describe" | "clearFault" | "open" | "listSessions" | "erase">;

/** Looks at sessions without waking them, and erases them. */
export function catalogue(scripts: Scripts, archives: Archives): Catalogue {
  const describe = async ({ address }: { address: Address }): Promise<SessionInfo | null> => {
    const reply = await scripts.onOwner<[InfoReply] | null>("describe", address, 0);
    return reply && infoOf(reply[0]);
  };

  return {
    describe,

    clearFault: ({ address }) => scripts.onOwner("fault", address, "", ""),

    async open({ address }) {
      const reply = await scripts.onOwner<[InfoReply, ImageReply | PlaceReply] | null>("describe", address, 1);
      if (!reply) return null;
      const info = infoOf(reply[0]);
      if (!info.archived) return { info, image: imageOf(reply[1] as ImageReply) };
      return { info, image: await archives.read(address, reply[1] as PlaceReply, (archive) => archive.image()) };
    },

    async listSessions({ agentPath, prefix, after, limit, hot }) {
      const last = after !== undefined && Buffer.from(after).compare(Buffer.from(prefix)) >= 0 ? [after] : [];
      const pages = Array.from({ length: scripts.partitions }, (_, partition) =>
        scripts.onPartition<Buffer[]>("list", partition, agentPath, prefix, limit, Number(hot === true), ...last),
      );
      const ids = (await Promise.all(pages)).flat().sort(Buffer.compare).slice(0, limit);
      const infos = await Promise.all(
        ids.map((id) => describe({ address: `${agentPath}.${id.toString("base64url")}` })),
      );
      return ids.map((id, index) => ({ sessionId: id.toString(), info: infos[index] ?? null }));
    },

    async erase({ address, head }) {
      const erase = (restorer: string) =>
        scripts.onOwner<InfoReply | Buffer | null>("erase", address, partsOf(address).sessionId, restorer, head ?? "");
      let reply = await erase("");
      while (Buffer.isBuffer(reply) && reply.toString() === "archived")
        reply = await erase(await archives.rescueKeys(address));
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
