import { INLINE_BYTES } from "../protocol/payload.ts";
import { dataOf, isTaskRecord, type JournalRecord, type Snapshot } from "../protocol/records.ts";
import { stampOf } from "../protocol/task-key.ts";
import type { Fold } from "./fold.ts";
import type { Commit, Emit } from "./messages.ts";
import { fixedWeightOf } from "./weight.ts";

/** A commit is cut here, which with one more record and a snapshot still fits a NATS message. */
const COMMIT_BYTES = 256 * 1024;

interface Held {
  position: number;
  release: () => void;
}

/**
 * The output gate and the group commit behind it. Records take effect in memory at once;
 * whatever would show them to the world is held until they are durable. One commit is in flight at a time.
 */
export class Gate {
  readonly fold: Fold;
  /** The position of the last durable record. */
  durable: number;
  /** The lock is being given up: nothing may be appended. */
  closed = false;
  /** When the session next needs waking, for the next commit. */
  wakeAt = Number.POSITIVE_INFINITY;
  readonly #emit: Emit;
  #pending: JournalRecord[] = [];
  /** The inbox's size after each pending record. */
  #inboxSizes: number[] = [];
  #storedWakeAt: number | undefined;
  #opening: JournalRecord | undefined;
  #held: Held[] = [];
  #snapshot: Snapshot | undefined;
  #inFlight: { position: number; held: Held[]; release: boolean } | undefined;
  #asked: "no" | "lazily" | "urgently" = "no";
  #unfinished: number;
  #newestStamp: number;
  #first = true;

  constructor(fold: Fold, newestStamp: number, emit: Emit) {
    this.fold = fold;
    this.durable = fold.position;
    this.#unfinished = fold.inbox.size;
    this.#newestStamp = newestStamp;
    this.#emit = emit;
  }

  /** Appends the record now, or before a new session's first: a refused task must not make a session. */
  open(record: JournalRecord): void {
    if (this.fold.exists) this.append(record);
    else this.#opening = record;
  }

  append(record: JournalRecord): void {
    const opening = this.#opening;
    this.#opening = undefined;
    if (opening) this.append(opening);
    this.fold.apply(record);
    this.#pending.push(record);
    this.#inboxSizes.push(this.fold.inbox.size);
    this.#ask(false);
  }

  /**
   * Runs `release` once every record so far is durable. That always takes a commit made from now on,
   * even an empty one, so a node that has lost the lock releases nothing.
   */
  hold(release: () => void, urgent = true): void {
    this.#held.push({ position: this.fold.position, release });
    this.#ask(urgent);
  }

  /** Somebody is waiting to read the records so far. */
  hurry(): void {
    this.#ask(true);
  }

  snapshotIfDue(): void {
    this.#snapshot = this.fold.takeSnapshotIfDue() ?? this.#snapshot;
  }

  /** Gives up the lock with the last record. */
  release(): void {
    this.closed = true;
    this.#ask(true);
  }

  takeCommit(): Commit | undefined {
    if (this.#inFlight || this.#asked === "no") return undefined;
    const records = this.#cut();
    const position = this.durable + records.length;
    for (const record of records) {
      if (isTaskRecord(record)) this.#newestStamp = Math.max(this.#newestStamp, stampOf(record.key));
    }
    this.#unfinished = this.#inboxSizes.splice(0, records.length).at(-1) ?? this.#unfinished;
    const snapshot = this.#snapshot && this.#snapshot.position <= position ? this.#snapshot : undefined;
    if (snapshot) this.#snapshot = undefined;

    const complete = this.#pending.length === 0;
    const later = complete ? -1 : this.#held.findIndex((held) => held.position > position);
    const held = this.#held.splice(0, later < 0 ? this.#held.length : later);
    const release = complete && this.closed;
    const first = this.#first;
    this.#inFlight = { position, held, release };
    this.#asked = complete ? "no" : "urgently";
    this.#first = false;
    // Should the rest be lost, the session is woken at once to see where it stands.
    const wakeAt = !complete ? 1 : Number.isFinite(this.wakeAt) ? Math.max(1, this.wakeAt) : 0;
    const moved = wakeAt !== this.#storedWakeAt;
    this.#storedWakeAt = wakeAt;
    return {
      after: this.durable,
      records,
      snapshot,
      unfinished: this.#unfinished,
      asleep: complete && this.fold.turn?.suspended !== undefined,
      wakeAt: moved ? wakeAt : undefined,
      newestStamp: this.#newestStamp,
      first,
      release,
    };
  }

  committed(): void {
    const commit = this.#inFlight;
    if (!commit) return;
    this.durable = commit.position;
    for (const { release } of commit.held) release();
    this.#inFlight = undefined;
    if (commit.release) this.#emit({ type: "released" });
    else if (this.#asked !== "no") this.#emit({ type: "commit", urgent: this.#asked === "urgently" });
  }

  #cut(): JournalRecord[] {
    let count = 0;
    for (let bytes = 0; count < this.#pending.length && bytes < COMMIT_BYTES; count++) {
      const record = this.#pending[count] as JournalRecord;
      const size = dataOf(record)?.length ?? 0;
      bytes += fixedWeightOf(record) + (size <= INLINE_BYTES ? size : 0);
    }
    // A call and its message or refusal, an end and its answer, or files and their command's result, are kept or lost together.
    const last = this.#pending[count - 1]?.type;
    const next = this.#pending[count]?.type;
    if (next === "posted" ? last !== "posted" : next === "responded" && (last === "asked" || last === "filed")) count++;
    return this.#pending.splice(0, count);
  }

  #ask(urgent: boolean): void {
    if (this.#asked === "urgently" || (this.#asked === "lazily" && !urgent)) return;
    this.#asked = urgent ? "urgently" : "lazily";
    if (!this.#inFlight) this.#emit({ type: "commit", urgent });
  }
}
