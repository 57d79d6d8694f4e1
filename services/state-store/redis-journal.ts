import { endOf, unpackEntry } from "../../libs/journal/packing.ts";
import type { Address } from "../../libs/protocol/address.ts";
import type { Entry } from "../../libs/protocol/records.ts";
import { DUE_PER_SURVEY, type JournalStore } from "../../libs/protocol/store.ts";
import { GroupCommit } from "./group-commit.ts";
import { lookUp } from "./look-up.ts";
import { entriesOf, type Field, type ImageReply, imageOf } from "./replies.ts";
import type { Scripts } from "./scripts.ts";
import type { Archives } from "./tiers/archives.ts";
import type { PlaceReply } from "./tiers/format.ts";

type LockReply = [
  outcome: Buffer,
  detail: Buffer | number | PlaceReply,
  newest: number,
  allNew: number,
  image: ImageReply,
];
type ReadReply = [head: number, loose: Buffer[], segment?: Field, place?: PlaceReply];
type OnCommitted = (address: Address, entry: Entry, packed: Uint8Array) => void;

/** Session locks in Redis, and journals there or in their archives. */
export function redisJournal(scripts: Scripts, archives: Archives, onCommitted: OnCommitted): JournalStore {
  const group = new GroupCommit(scripts);

  const lock: JournalStore["lock"] = async (request) => {
    const { address, node, attempt, create, keys } = request;
    const reply = await scripts.onOwner<LockReply>("lock", address, node, attempt, Number(create), ...keys);
    const [word, detail, newestStamp, allNew, image] = reply;
    const outcome = word.toString();
    if (outcome === "held") return { heldBy: detail.toString() };
    if (outcome === "faulty") return { fault: detail.toString() };
    if (outcome === "absent" || outcome === "stale") return { refused: outcome };
    if (outcome === "archived") {
      const restored = await archives.restore(address, detail as PlaceReply, keys.length > 0 ? "task" : "wake");
      return restored ? lock(request) : { refused: "unreachable" };
    }
    return { epoch: detail as number, newestStamp, allNew: allNew === 1, ...imageOf(image) };
  };

  return {
    lock,

    async commit(request) {
      const entry = unpackEntry(request.entry);
      const outcome = await group.commit(request, entry);
      if (outcome === "fenced")
        return request.release && (await archives.endsWith(request, endOf(entry))) ? "committed" : outcome;
      if (entry.records.length > 0) onCommitted(request.address, entry, request.entry);
      return outcome;
    },

    markFaulty: ({ address, node, reason }) => scripts.onOwner("fault", address, node, reason),

    lookUp: (request) => lookUp(scripts, archives, request),

    async read({ address, after }) {
      const [head, loose, segment, place] = await scripts.onOwner<ReadReply>("read", address, after);
      if (place)
        return { head, entries: await archives.read(address, place, (archive) => archive.entriesAfter(after)) };
      return { head, entries: entriesOf([loose, segment], after, true) };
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
