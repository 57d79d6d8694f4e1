import { unpackEntry } from "../../libs/journal/packing.ts";
import type { Address } from "../../libs/protocol/address.ts";
import type { Entry } from "../../libs/protocol/records.ts";
import { DUE_PER_SURVEY, type JournalStore } from "../../libs/protocol/store.ts";
import { GroupCommit } from "./group-commit.ts";
import { lookUp } from "./look-up.ts";
import { entriesOf, type ImageReply, imageOf, type JournalReply } from "./replies.ts";
import type { Scripts } from "./scripts.ts";

type LockReply = [outcome: Buffer, detail: Buffer | number, newest: number, allNew: number, image: ImageReply];
type OnCommitted = (address: Address, entry: Entry, packed: Uint8Array) => void;

/** Journals and session locks in Redis. */
export function redisJournal(scripts: Scripts, onCommitted: OnCommitted): JournalStore {
  const group = new GroupCommit(scripts);
  return {
    async lock({ address, node, attempt, create, keys }) {
      const reply = await scripts.onOwner<LockReply>("lock", address, node, attempt, Number(create), ...keys);
      const [word, detail, newestStamp, allNew, image] = reply;
      const outcome = word.toString();
      if (outcome === "held") return { heldBy: detail.toString() };
      if (outcome === "faulty") return { fault: detail.toString() };
      if (outcome === "absent" || outcome === "stale") return { refused: outcome };
      return { epoch: detail as number, newestStamp, allNew: allNew === 1, ...imageOf(image) };
    },

    async commit(request) {
      const entry = unpackEntry(request.entry);
      const outcome = await group.commit(request, entry);
      if (outcome === "committed" && entry.records.length > 0) onCommitted(request.address, entry, request.entry);
      return outcome;
    },

    markFaulty: ({ address, node, reason }) => scripts.onOwner("fault", address, node, reason),

    lookUp: ({ address, keys }) => lookUp(scripts, address, keys),

    async read({ address, after }) {
      const [head, ...journal] = await scripts.onOwner<[number, ...JournalReply]>("read", address, after);
      return { head, entries: entriesOf(journal, after, true) };
    },

    async survey({ partition }) {
      const [holders, unplaced, due] = await scripts.onPartition<[Buffer[], Buffer[], Buffer[]]>(
        "survey",
        partition,
        DUE_PER_SURVEY,
      );
      return { holders: holders.map(String), unplaced: unplaced.map(String), due: due.map(String) };
    },

    evict: ({ partition, lease, node }) => scripts.onPartition("evict", partition, lease, node),
  };
}
