import { latestRecordOf, unpackEntry } from "../../libs/journal/packing.ts";
import type { Address } from "../../libs/protocol/address.ts";
import { encode } from "../../libs/protocol/codec.ts";
import type { Entry } from "../../libs/protocol/records.ts";
import { DUE_PER_SURVEY, type FoundTask, type JournalStore } from "../../libs/protocol/store.ts";
import type { TaskKey } from "../../libs/protocol/task-key.ts";
import { GroupCommit } from "./group-commit.ts";
import { type ImageReply, imageOf } from "./replies.ts";
import type { Scripts } from "./scripts.ts";

const ANSWER_BYTES = 256 * 1024;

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
      if (outcome === "absent" || outcome === "stale") return { refused: outcome };
      return { epoch: detail as number, newestStamp, allNew: allNew === 1, ...imageOf(image) };
    },

    async commit(request) {
      const entry = unpackEntry(request.entry);
      const outcome = await group.commit(request, entry);
      if (outcome === "committed" && entry.records.length > 0) onCommitted(request.address, entry, request.entry);
      return outcome;
    },

    async lookUp({ address, keys }) {
      const [packed, indexes] = await scripts.onOwner<[Buffer[], number[]]>("look-up", address, ...keys);
      const entries: Entry[] = [];
      const found: FoundTask[] = [];
      for (let bytes = 0; found.length < indexes.length && bytes <= ANSWER_BYTES; ) {
        const index = indexes[found.length] as number;
        if (index <= 0) {
          found.push(index === 0 ? null : "deleted");
          continue;
        }
        entries[index] ??= unpackEntry(packed[index - 1] as Buffer);
        const record = latestRecordOf(entries[index], keys[found.length] as TaskKey) ?? null;
        if (found.push(record) < indexes.length) bytes += encode(record).length;
      }
      return found;
    },

    async read({ address, after }) {
      const [head, entries] = await scripts.onOwner<[number, Buffer[]]>("read", address, after);
      return { head, entries };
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
