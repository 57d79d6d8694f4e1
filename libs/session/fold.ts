import { detach } from "../protocol/codec.ts";
import { isBlob } from "../protocol/payload.ts";
import type { Accepted, JournalRecord, Snapshot } from "../protocol/records.ts";
import type { TaskKey } from "../protocol/task-key.ts";
import { RecentRequests } from "./recent-requests.ts";
import { TurnFold } from "./turn-fold.ts";
import { weightOf } from "./weight.ts";

/** Below this, reading the records costs less than writing a snapshot. */
const SNAPSHOT_FLOOR_BYTES = 32 * 1024;

const blobBytesOf = ({ input }: Accepted): number => (isBlob(input) ? input.size : 0);

/** What a session's records add up to. A live session and a recovery both get here through `apply`. */
export class Fold {
  position: number;
  /** False until it has a record: the session is new, or was deleted. */
  exists = true;
  /** Unfinished tasks, oldest first. A turn in progress belongs to the first. */
  readonly inbox = new Map<TaskKey, Accepted>();
  inboxBytes = 0;
  /** Of the inputs that are stored beside the journal, and so are in no snapshot. */
  inboxBlobBytes = 0;
  turn: TurnFold | undefined;
  readonly requests: RecentRequests;
  #state: Uint8Array[] = [];
  #stateBytes = 0;
  #bytesSinceSnapshot = 0;

  constructor(snapshot: Snapshot) {
    this.position = snapshot.position;
    this.requests = new RecentRequests(snapshot.requests);
    for (const part of snapshot.state) this.#addState(part);
    for (const task of snapshot.inbox) this.#enqueue(task);
  }

  /** A session with no records yet, whose first will follow `position`. */
  static empty(position: number): Fold {
    const fold = new Fold({ position, state: [], inbox: [], requests: [] });
    fold.exists = false;
    return fold;
  }

  /** An encoded value followed by its differences. */
  get state(): readonly Uint8Array[] {
    return this.#state;
  }

  get stateBytes(): number {
    return this.#stateBytes;
  }

  get nextTask(): Accepted | undefined {
    return this.inbox.values().next().value;
  }

  apply(record: JournalRecord): void {
    this.position++;
    this.exists = true;
    this.#bytesSinceSnapshot += weightOf(record);
    switch (record.type) {
      case "accepted":
        this.#enqueue(record);
        break;
      case "started":
        this.turn = new TurnFold(record.version);
        break;
      case "changed":
        (this.turn as TurnFold).change = record.data;
        break;
      case "ended":
        if (this.turn?.change) this.#addState(this.turn.change);
        this.#dequeue(this.inbox.get(record.key) as Accepted);
        this.turn = undefined;
        break;
      case "woke":
        // A `changed` whose `ended` was lost must not outlive the run that made it.
        if (this.turn) this.turn.change = undefined;
        break;
      case "hibernated":
        break;
      default:
        if (record.type === "requested") this.requests.apply(record);
        (this.turn as TurnFold).apply(this.position, record);
    }
  }

  /** Swaps the state's parts for one that means the same. */
  compactState(whole: Uint8Array): void {
    this.#state = [];
    this.#stateBytes = 0;
    this.#addState(whole);
  }

  /**
   * Between turns: a snapshot, once the records since the last outweigh it. So a wake reads about
   * twice the session's size at most, and snapshots write no more than the journal does.
   */
  takeSnapshotIfDue(): Snapshot | undefined {
    if (this.#bytesSinceSnapshot < SNAPSHOT_FLOOR_BYTES) return undefined;
    if (this.#bytesSinceSnapshot < this.#stateBytes + this.inboxBytes + this.requests.bytes) return undefined;
    this.#bytesSinceSnapshot = 0;
    const { position, requests } = this;
    return { position, state: [...this.#state], inbox: [...this.inbox.values()], requests: requests.entries };
  }

  #enqueue(task: Accepted): void {
    this.inbox.set(task.key, task);
    this.inboxBytes += weightOf(task);
    this.inboxBlobBytes += blobBytesOf(task);
  }

  #dequeue(task: Accepted): void {
    this.inbox.delete(task.key);
    this.inboxBytes -= weightOf(task);
    this.inboxBlobBytes -= blobBytesOf(task);
  }

  #addState(part: Uint8Array): void {
    this.#state.push(detach(part));
    this.#stateBytes += part.length;
  }
}
