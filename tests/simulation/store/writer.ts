import { pack, unpackEntry } from "../../../libs/journal/packing.ts";

export const ADDRESS = "acme.support.czE";

export const taskRecord = (type, key, fields = {}) => ({ type, key, trace: "trace", inputHash: "hash", ...fields });
export const woke = (node) => ({ type: "woke", node });

export const lockRequest = (node, attempt, fields = {}) => ({
  address: ADDRESS,
  node,
  attempt,
  create: true,
  keys: [],
  ...fields,
});

export async function recordsIn(store, address = ADDRESS) {
  const { entries } = await store.read({ address, after: 0 });
  return entries.flatMap((entry) => unpackEntry(entry).records);
}

/** Takes a lock, and makes the commits that its holder would. */
export async function writer(store, node, attempt, address = ADDRESS) {
  const lock = await store.lock(lockRequest(node, attempt, { address }));
  const fence = { address, epoch: lock.epoch, node, attempt };
  let position = lock.head;
  let first: true | undefined = true;
  const next = (records, { after = position, ...fields } = {}) => {
    const entry = pack({ after, at: 0, records });
    const request = { ...fence, entry, unfinished: 0, newestStamp: -1, first, ...fields };
    position = after + records.length;
    first = undefined;
    return request;
  };
  return { lock, next, commit: (records, fields) => store.commit(next(records, fields)) };
}
