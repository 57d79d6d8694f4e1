import { endOf, latestRecordOf, taskKeysIn, tokensIn, unpackEntry } from "../../../libs/journal/packing.ts";
import { partitionOf, tenantOf } from "../../../libs/protocol/address.ts";
import {
  type CommitRequest,
  DUE_PER_SURVEY,
  type Fence,
  type LockRequest,
  type LockResult,
  type SessionImage,
} from "../../../libs/protocol/store.ts";

/** How long a survey puts off a session that it has given as due. */
const DUE_AGAIN_MS = 3000;

const blankSession = () => ({
  /** The last lock, and whether it is still held. */
  epoch: 0,
  node: "",
  attempt: 0,
  held: false,
  exists: false,
  unplaced: false,
  origin: 0,
  head: 0,
  unfinished: 0,
  /** Its unfinished tasks need a node. */
  busy: false,
  /** 0 for never. */
  wakeAt: 0,
  /** They count against the tenant even once the session is erased. */
  tokens: 0,
  newestStamp: -1,
  snapshot: undefined as CommitRequest["snapshot"],
  /** By the position of their last record. */
  entries: new Map<number, Uint8Array>(),
  /** The entry that has each task's latest record. */
  tasks: new Map<string, number>(),
});

type Stored = ReturnType<typeof blankSession>;

/** `JournalStore` and `erase` in memory, answering at once. The contract tests hold it to the Lua scripts. */
export class ModelStore {
  sessions = new Map<string, Stored>();
  /** The epoch of each partition's lease. */
  readonly leases = new Map<number, number>();
  /** The store's own clock, by which sessions fall due. */
  now = (): number => Date.now();
  readonly #partitions: number;

  constructor(partitions: number) {
    this.#partitions = partitions;
  }

  lock({ address, node, attempt, create, keys }: LockRequest): LockResult {
    const session = this.#session(address);
    if (session.held && session.node !== node) return { heldBy: session.node };
    if (!session.exists && !create) return { refused: "absent" };
    const last = session.node === node ? session.attempt : 0;
    if (attempt < last || (attempt === last && !session.held)) return { refused: "stale" };
    if (attempt > last) Object.assign(session, { epoch: session.epoch + 1, node, attempt, held: true });
    const allNew = !keys.some((key) => session.tasks.has(key));
    return { epoch: session.epoch, newestStamp: session.newestStamp, allNew, ...this.image(address) };
  }

  isLastLock(session: Stored, { epoch, node, attempt }: Fence): boolean {
    return session.epoch === epoch && session.node === node && session.attempt === attempt;
  }

  commit(request: CommitRequest): "committed" | "fenced" {
    const session = this.#session(request.address);
    const entry = unpackEntry(request.entry);
    const end = endOf(entry);
    if (!this.isLastLock(session, request)) return "fenced";
    if (!session.held) return request.release && end === session.head ? "committed" : "fenced";
    if (end === session.head && end > entry.after) return "committed";
    if (entry.after > session.head) this.#void(session);
    if (entry.after !== session.head) return "fenced";

    if (end > entry.after) {
      session.entries.set(end, request.entry);
      for (const key of taskKeysIn(entry)) session.tasks.set(key, end);
      session.tokens += tokensIn(entry);
      session.snapshot = request.snapshot ?? session.snapshot;
      if (request.first) session.exists = true;
    }
    Object.assign(session, { head: end, unfinished: request.unfinished, newestStamp: request.newestStamp });
    session.busy = request.unfinished > 0 && !request.asleep;
    session.wakeAt = request.wakeAt ?? session.wakeAt;
    if (request.first) session.unplaced = false;
    if (request.release) this.#release(session);
    return "committed";
  }

  lookUp({ address, keys }) {
    const { tasks, entries } = this.#session(address);
    return keys.map((key) => {
      if (!tasks.has(key)) return null;
      const entry = entries.get(tasks.get(key));
      return entry ? latestRecordOf(unpackEntry(entry), key) : "deleted";
    });
  }

  read({ address, after }) {
    const { head, entries } = this.#session(address);
    return { head, entries: [...entries].filter(([end]) => end > after).map(([, entry]) => entry) };
  }

  image(address: string): SessionImage {
    const { origin, snapshot } = this.#session(address);
    return { origin, snapshot: snapshot?.data, ...this.read({ address, after: snapshot?.position ?? origin }) };
  }

  survey({ partition }) {
    const sessions = this.#sessionsIn(partition);
    const now = this.now();
    const due = sessions
      .filter(([, { wakeAt }]) => wakeAt > 0 && wakeAt <= now)
      .sort(([, a], [, b]) => a.wakeAt - b.wakeAt)
      .slice(0, DUE_PER_SURVEY);
    for (const [, session] of due) session.wakeAt = now + DUE_AGAIN_MS;
    return {
      due: due.map(([address]) => address),
      holders: [...new Set(sessions.filter(([, { held }]) => held).map(([, { node }]) => node))],
      unplaced: sessions.filter(([, { unplaced }]) => unplaced).map(([address]) => address),
    };
  }

  tenantTokens({ tenant }): number {
    return [...this.sessions].reduce(
      (sum, [address, { tokens }]) => sum + (tenantOf(address) === tenant ? tokens : 0),
      0,
    );
  }

  evict({ partition, lease, node }): number {
    if (this.leases.get(partition) !== lease) return -1;
    for (const [, session] of this.#sessionsIn(partition)) {
      if (session.held && session.node === node) this.#void(session);
    }
    return 0;
  }

  erase({ address }): "erased" | "absent" | "busy" {
    const session = this.#session(address);
    if (!session.exists) return "absent";
    if (session.unfinished > 0) return "busy";
    this.#void(session);
    Object.assign(session, { exists: false, wakeAt: 0, origin: session.head, snapshot: undefined, entries: new Map() });
    return "erased";
  }

  #release(session: Stored): void {
    session.held = false;
    if (session.busy) session.unplaced = true;
  }

  #void(session: Stored): void {
    this.#release(session);
    session.epoch++;
  }

  #session(address: string): Stored {
    if (!this.sessions.has(address)) this.sessions.set(address, blankSession());
    return this.sessions.get(address);
  }

  #sessionsIn(partition: number): [string, Stored][] {
    return [...this.sessions].filter(([address]) => partitionOf(address, this.#partitions) === partition);
  }
}
