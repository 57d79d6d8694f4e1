import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import type { Body } from "../../../libs/backup/members.ts";
import { storedRecord } from "../../../libs/backup/record-schemas.ts";
import { within } from "../../../libs/bus/retry.ts";
import { needsBlob, putBlob } from "../../../libs/journal/blobs.ts";
import { blobsIn, endOf, pack, taskKeysIn } from "../../../libs/journal/packing.ts";
import { type Address, agentPathOf } from "../../../libs/protocol/address.ts";
import { type Arrival, type Occupied, RUNNING_AT_EXPORT, type StagedEntry } from "../../../libs/protocol/backup.ts";
import { encode } from "../../../libs/protocol/codec.ts";
import { DormouseError } from "../../../libs/protocol/errors.ts";
import { isBlob, type Payload } from "../../../libs/protocol/payload.ts";
import type { Entry, StoredRecord } from "../../../libs/protocol/records.ts";
import { parse } from "../../../libs/protocol/schema-issues.ts";
import { digestOf, stampOf } from "../../../libs/protocol/task-key.ts";
import { Fold } from "../../../libs/session/fold.ts";
import { Audit, malformed, standIn, wakeAtOf } from "./audit.ts";
import { checkedRecord, checkedSnapshot, checkQueued } from "./bulk.ts";
import type { BackupContext } from "./calls.ts";
import { type Move, relocate } from "./relocate.ts";

/** More than any commit, and little enough that an entry and a snapshot fit one message. */
const MAX_ENTRY_BYTES = 700 * 1024;
const BATCH_BYTES = 192 * 1024;
/** Each costs Redis a moment in the script that makes the session appear. */
const MAX_BLOBS = 100_000;
/** For sessions that are imported already to be archived. */
const ROOM_PATIENCE_MS = 30_000;
const RECHECK_MS = 250;

/** A snapshot is checked whole, and may be as large as a state. */
const oneAtATime = pLimit(1);

export interface ImportPlan {
  exportId: string;
  tenant: Move["tenant"];
  resumeRunning: boolean;
}

/** Cuts an entry so that its undelivered messages are by themselves: the outbox publishes all that an entry has. */
function cut({ after, at, records }: Entry, undelivered: Set<number>): [entry: Entry, undelivered: boolean][] {
  const runs: [Entry, boolean][] = [];
  for (const [index, record] of records.entries()) {
    const isUndelivered = record.type === "posted" && undelivered.has(index);
    if (runs.at(-1)?.[1] !== isUndelivered) runs.push([{ after: after + index, at, records: [] }, isUndelivered]);
    runs.at(-1)?.[0].records.push(record);
  }
  return runs;
}

/** Checks one session's members and stages them. Nothing of it shows before `finish`. */
export class SessionImport {
  /** It is in the way, and the rest of the session's members are passed over. */
  occupant: Occupied | null = null;
  messages = 0;
  readonly address: Address;
  readonly #context: BackupContext;
  readonly #plan: ImportPlan;
  readonly #header: Body<"session">;
  readonly #token = randomUUID();
  #move!: Move;
  /** From its origin, as a rewind reads it. */
  #whole!: Audit;
  /** From its snapshot, as a wake reads it. */
  #fromSnapshot: Audit | undefined;
  #snapshot: Arrival["snapshot"];
  readonly #blobs = new Set<string>();
  #batch = { entries: [] as StagedEntry[], blobs: [] as string[], bytes: 0 };
  #entries = 0;
  #newestStamp = -1;
  #packsExpected: Promise<unknown> | undefined;

  constructor(context: BackupContext, plan: ImportPlan, address: Address, header: Body<"session">) {
    this.#context = context;
    this.#plan = plan;
    this.address = address;
    this.#header = header;
  }

  /** How far its event ids are from those in the file. */
  get shift(): number {
    return this.#move.origin[1] - this.#move.origin[0];
  }

  async begin(): Promise<void> {
    const { origin, head } = this.#header;
    if (head <= origin) throw malformed("it has no records");
    const place = await this.#context.backup.beginImport({ address: this.address, origin });
    if ("createdAt" in place) this.occupant = place;
    else {
      this.#move = { tenant: this.#plan.tenant, origin: [origin, place.origin] };
      this.#whole = new Audit(Fold.empty(place.origin), this.#context.config);
    }
  }

  async chunk({ id, index, data }: Body<"chunk">): Promise<void> {
    if (index === 0) this.#blobs.add(id);
    if (this.#blobs.size > MAX_BLOBS) throw new DormouseError("limit_exceeded", `it has over ${MAX_BLOBS} blobs`);
    await whenThereIsRoom(() => this.#context.store.putChunk({ owner: this.address, id, index, data }));
  }

  async pack({ data }: Body<"pack">): Promise<void> {
    const { store } = this.#context;
    // Asking has them erased if the session never comes to exist.
    this.#packsExpected ??= store.originOf({ address: this.address });
    await this.#packsExpected;
    await store.putPack({ address: this.address, origin: this.#move.origin[1], pack: digestOf(data), data });
  }

  snapshot({ data }: Body<"snapshot">): Promise<void> {
    if (this.#snapshot || this.#whole.fold.exists) throw malformed("its snapshot is out of place");
    return isBlob(data) ? oneAtATime(() => this.#takeSnapshot(data)) : this.#takeSnapshot(data);
  }

  async journal({ entries, undelivered }: Body<"journal">): Promise<void> {
    const { store, config } = this.#context;
    const { fold } = this.#whole;
    const positions = new Set(undelivered);
    for (const { after, at, records: unread } of entries) {
      if (after + this.shift !== fold.position) throw malformed(`its journal has a gap at position ${after}`);
      const entry: Entry = { after: fold.position, at, records: [] };
      const indexes = new Set<number>();
      for (const [index, value] of unread.entries()) {
        const record: StoredRecord = parse(storedRecord, value, `record ${after + index + 1}`);
        relocate(record, this.#move, config.limits);
        const checked = await checkedRecord(store, this.address, record, config.limits);
        if (this.#fromSnapshot?.fold.position === fold.position) this.#fromSnapshot.apply(checked);
        this.#whole.apply(checked);
        if (this.#fromSnapshot && record.type === "ended") this.#whole.forgetState();
        entry.records.push(record);
        if (positions.has(after + index + 1)) indexes.add(index);
      }
      if (encode(entry).length > MAX_ENTRY_BYTES) throw malformed(`its entry at position ${after} is too large`);
      for (const [part, isUndelivered] of cut(entry, indexes)) await this.#add(part, isUndelivered);
    }
  }

  /** Gives whether it has been marked as one that was running. */
  async finish(): Promise<boolean> {
    const { store, config } = this.#context;
    const { address } = this;
    const { createdAt, updatedAt } = this.#header;
    const [, origin] = this.#move.origin;
    const head = this.#header.head + this.shift;
    const audit = this.#fromSnapshot ?? this.#whole;
    const { fold } = audit;
    if (this.#whole.fold.position !== head || fold.position !== head)
      throw malformed("its journal does not end at its head");
    audit.finish();
    for (const task of fold.inbox.values()) await checkQueued({ store, address, origin }, task, config.limits);
    const { version } = fold.turn ?? {};
    if (version && !(await store.getAgent({ agentPath: agentPathOf(address), version })))
      throw new DormouseError("not_found", `the version that its turn began on, ${version}, is not in this fleet`);

    const busy = fold.inbox.size > 0 && !fold.turn?.suspended;
    const isMarked = busy && !this.#plan.resumeRunning;
    await this.#stage({
      exportId: this.#plan.exportId,
      origin,
      head,
      entries: this.#entries,
      createdAt,
      updatedAt: Math.min(updatedAt, Date.now()),
      newestStamp: this.#newestStamp,
      unfinished: fold.inbox.size,
      busy,
      wakeAt: busy ? 1 : wakeAtOf(fold),
      fault: this.#header.fault || (isMarked ? RUNNING_AT_EXPORT : undefined),
      snapshot: this.#snapshot,
    });
    return isMarked;
  }

  async drop(): Promise<void> {
    if (this.#entries > 0) await this.#context.backup.dropStaged({ address: this.address, token: this.#token });
  }

  async #takeSnapshot(stored: Payload): Promise<void> {
    const { store, config } = this.#context;
    const snapshot = await checkedSnapshot(store, this.address, stored, config.limits);
    const { origin, head } = this.#header;
    if (snapshot.position <= origin || snapshot.position > head) throw malformed("its snapshot is outside its journal");
    let data = stored;
    if (this.shift > 0) {
      snapshot.position += this.shift;
      for (const task of snapshot.inbox) relocate(task, this.#move, config.limits);
      const packed = pack(snapshot);
      data = needsBlob(packed) ? await whenThereIsRoom(() => putBlob(store, this.address, packed)) : packed;
    }
    this.#snapshot = { position: snapshot.position, data };
    const state = snapshot.state.map(({ length }) => standIn(length));
    this.#fromSnapshot = new Audit(new Fold({ ...snapshot, state, requests: [] }), config);
  }

  async #add(entry: Entry, undelivered: boolean): Promise<void> {
    const packed = pack(entry);
    const keys = taskKeysIn(entry);
    if (this.#batch.bytes > 0 && this.#batch.bytes + packed.length > BATCH_BYTES) await this.#stage();
    const batch = this.#batch;
    batch.entries.push({ end: endOf(entry), packed, keys, undelivered });
    batch.blobs.push(...blobsIn(entry).filter((id) => this.#blobs.has(id)));
    // With room for its keys.
    batch.bytes += packed.length + 64 * (keys.length + 1);
    this.#entries++;
    if (undelivered) this.messages += entry.records.length;
    for (const key of keys) this.#newestStamp = Math.max(this.#newestStamp, stampOf(key));
  }

  async #stage(arrival?: Arrival): Promise<void> {
    const { entries, blobs } = this.#batch;
    this.#batch = { entries: [], blobs: [], bytes: 0 };
    const request = { address: this.address, token: this.#token, entries, blobs, arrival };
    const occupant = await whenThereIsRoom(() => this.#context.backup.stage(request));
    this.occupant ??= occupant;
  }
}

async function whenThereIsRoom<Result>(write: () => Promise<Result>): Promise<Result> {
  for (const hasTime = within(ROOM_PATIENCE_MS); ; await sleep(RECHECK_MS)) {
    try {
      return await write();
    } catch (error) {
      if ((error as DormouseError).code !== "store_full" || !hasTime()) throw error;
    }
  }
}
