import { decode, detach } from "../protocol/codec.ts";
import { isBlob } from "../protocol/payload.ts";
import {
  type Accepted,
  FIRST_STATE_VERSION,
  type JournalRecord,
  type Restoration,
  type Schedule,
  type Snapshot,
} from "../protocol/records.ts";
import type { TaskKey } from "../protocol/task-key.ts";
import { RecentRequests } from "./recent-requests.ts";
import { Signals } from "./signals.ts";
import { TurnFold } from "./turn-fold.ts";
import { weightOf } from "./weight.ts";
import { WorkspaceFold } from "./workspace-fold.ts";

/** Below this, reading the records costs less than writing a snapshot. */
const SNAPSHOT_FLOOR_BYTES = 32 * 1024;

const SCHEDULE_OVERHEAD_BYTES = 256;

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
  #inboxBlobBytes = 0;
  turn: TurnFold | undefined;
  readonly requests: RecentRequests;
  readonly signals = new Signals();
  readonly schedules = new Map<string, Schedule>();
  scheduleBytes = 0;
  /** Used by all its model calls. */
  tokens: number;
  stateVersion: number;
  #workspace: WorkspaceFold | undefined;
  #state: Uint8Array[] = [];
  #stateBytes = 0;
  #bytesSinceSnapshot = 0;

  constructor(snapshot: Snapshot) {
    this.position = snapshot.position;
    this.requests = new RecentRequests(snapshot.requests);
    for (const part of snapshot.state) this.#addState(part);
    for (const task of snapshot.inbox) this.#enqueue(task);
    for (const signal of snapshot.signals) this.signals.add(signal);
    for (const schedule of snapshot.schedules) this.#setSchedule(schedule);
    this.tokens = snapshot.tokens;
    this.stateVersion = snapshot.stateVersion ?? FIRST_STATE_VERSION;
    if (snapshot.workspace) this.#workspace = new WorkspaceFold(snapshot.workspace);
  }

  /** A session with no records yet, whose first will follow `position`. */
  static empty(position: number): Fold {
    const fold = new Fold({ position, state: [], inbox: [], requests: [], signals: [], schedules: [], tokens: 0 });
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

  get workspace(): WorkspaceFold {
    this.#workspace ??= new WorkspaceFold();
    return this.#workspace;
  }

  get hasRestarts(): boolean {
    return !!this.#workspace?.restarts.size;
  }

  /** All that the session holds for turns to come, wherever it is stored. */
  get backlogBytes(): number {
    return this.inboxBytes + this.#inboxBlobBytes + this.signals.bytes + this.scheduleBytes;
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
        if (record.schedule) this.#moveSchedule(record.schedule.name, record.schedule.next);
        break;
      case "started":
        this.turn = new TurnFold(record.key, record.version);
        break;
      case "ended": {
        const task = this.inbox.get(record.key);
        if (task) this.#dequeue(task);
        if (this.turn?.key !== record.key) break;
        if (this.turn.change) this.#addState(this.turn.change);
        this.stateVersion = record.stateVersion ?? this.stateVersion;
        this.turn = undefined;
        break;
      }
      case "restored":
        this.#restore(decode(record.data));
        break;
      case "signalled":
        this.signals.add(record);
        break;
      case "scheduled":
        this.#setSchedule(record);
        if (!record.declared) this.turn?.apply(this.position, record);
        break;
      case "unscheduled":
        this.#moveSchedule(record.name, undefined);
        this.turn?.apply(this.position, record);
        break;
      case "rescheduled":
        this.#moveSchedule(record.name, record.next);
        break;
      case "spent":
        this.tokens += record.usage.input + record.usage.output;
        this.turn?.apply(this.position, record);
        break;
      case "filed":
        this.workspace.add(record.data);
        this.turn?.apply(this.position, record);
        break;
      case "restartable":
        this.workspace.setRestart(record.name, record.data);
        break;
      case "requested":
        this.requests.apply(record);
        this.turn?.apply(this.position, record);
        break;
      case "seen": {
        // A signal that was offered but never reached the code is kept for a later turn.
        const offer = this.turn?.waits.offers.get(record.effect);
        if (offer) this.signals.remove(offer);
        this.turn?.apply(this.position, record);
        break;
      }
      default:
        this.turn?.apply(this.position, record);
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
    const held = this.inboxBytes + this.requests.bytes + this.signals.bytes + this.scheduleBytes;
    const remembered = this.#stateBytes + (this.#workspace?.bytes ?? 0);
    if (this.turn || this.#bytesSinceSnapshot < remembered + held) return undefined;
    this.#bytesSinceSnapshot = 0;
    return {
      position: this.position,
      state: [...this.#state],
      inbox: [...this.inbox.values()],
      requests: this.requests.entries,
      signals: this.signals.list,
      schedules: [...this.schedules.values()],
      tokens: this.tokens,
      stateVersion: this.stateVersion === FIRST_STATE_VERSION ? undefined : this.stateVersion,
      workspace: this.#workspace?.takeSnapshot(),
    };
  }

  #restore({ state, stateVersion, files, restarts }: Restoration): void {
    const { workspace } = this;
    this.#state = [];
    this.#stateBytes = 0;
    if (state) this.#addState(state);
    this.stateVersion = stateVersion;
    workspace.add(files);
    workspace.restarts.clear();
    for (const [name, launch] of restarts) workspace.setRestart(name, launch);
  }

  #setSchedule({ name, at, cron, declared, data }: Schedule): void {
    this.#moveSchedule(name, undefined);
    this.schedules.set(name, { name, at, cron, declared, data: detach(data) });
    this.scheduleBytes += data.length + SCHEDULE_OVERHEAD_BYTES;
  }

  /** With no time, removes it. */
  #moveSchedule(name: string, at: number | undefined): void {
    const schedule = this.schedules.get(name);
    if (schedule && at !== undefined) this.schedules.set(name, { ...schedule, at });
    else if (schedule && this.schedules.delete(name))
      this.scheduleBytes -= schedule.data.length + SCHEDULE_OVERHEAD_BYTES;
  }

  #enqueue(task: Accepted): void {
    this.inbox.set(task.key, task);
    this.inboxBytes += weightOf(task);
    this.#inboxBlobBytes += blobBytesOf(task);
  }

  #dequeue(task: Accepted): void {
    this.inbox.delete(task.key);
    this.inboxBytes -= weightOf(task);
    this.#inboxBlobBytes -= blobBytesOf(task);
  }

  #addState(part: Uint8Array): void {
    this.#state.push(detach(part));
    this.#stateBytes += part.length;
  }
}
