import { decode } from "../protocol/codec.ts";
import { isJob, startsProcess } from "../protocol/jobs.ts";
import { NO_INPUT } from "../protocol/payload.ts";
import type { Asked, JournalRecord, Posted, Purpose, Requested, Responded, ResponsePart } from "../protocol/records.ts";
import type { TaskKey } from "../protocol/task-key.ts";
import type { Packs } from "../workspace/packs.ts";
import { sendJob } from "./memory-jobs.ts";
import type { MemoryJournal } from "./memory-journal.ts";
import type { MemorySession, Outside } from "./memory-session.ts";
import type { FetchCommand } from "./memory-turn.ts";

interface Placed<Record = JournalRecord> {
  position: number;
  at: number;
  record: Record;
}

/** A request or a wait, with what answered it. */
interface RecordedEffect {
  /** The same in every run that makes it, whatever its number is there. */
  identity: string;
  asked: Placed<Requested | Asked>;
  parts: Placed<Responded>[];
}

const NOT_RECORDED: ResponsePart = {
  done: true,
  error: { code: "ECONNREFUSED", message: "the first run did not make this request" },
};

/** The records of a task's turn, from its start to its end or the journal's. */
export function recordsOf(journal: MemoryJournal, key: TaskKey): Placed[] {
  const start = journal.positionOf("started", key);
  const entries = journal.entries.slice(start - 1, journal.positionOf("ended", key) || undefined);
  return entries.map((entry, index) => ({ ...entry, position: start + index }));
}

export function effectsIn(records: Placed[]): Map<number, RecordedEffect> {
  const effects = new Map<number, RecordedEffect>();
  const occurrences = new Map<string, number>();
  for (const placed of records) {
    const { record } = placed;
    if (record.type === "responded") effects.get(record.effect)?.parts.push({ ...placed, record });
    if (record.type !== "requested" && record.type !== "asked") continue;
    const name = `${record.hash} ${record.scope}`;
    const occurrence = (occurrences.get(name) ?? 0) + 1;
    occurrences.set(name, occurrence);
    effects.set(record.effect, { identity: `${occurrence} ${name}`, asked: { ...placed, record }, parts: [] });
  }
  return effects;
}

/** Whether it holds the changes of the job whose end follows it, and not a background process's. */
export const isOfJob = (record: JournalRecord | undefined): boolean =>
  record?.type === "filed" && record.collectedFor !== 0;

/** What made this record, if that came from outside and unasked. */
function arrivalOf(session: MemorySession, record: JournalRecord): (() => void) | undefined {
  if (record.type === "interrupted") return () => session.handle({ type: "interrupt", error: record.error });
  if (record.type === "signalled") {
    const { key, trace, data, name, sender } = record;
    return () => session.dispatch({ key, trace, input: data, purpose: { kind: "signal", name, sender } });
  }
  if (record.type === "filed" && !isOfJob(record))
    return () => session.handle({ type: "files", what: "record", record });
  if (record.type !== "accepted" || record.schedule) return undefined;
  const { key, trace, input, caller, files, upload } = record;
  const purpose: Purpose = upload && files ? { kind: "upload", files } : { kind: "task", caller, files };
  return () => session.dispatch({ key, trace, input: input as Uint8Array, purpose });
}

/** The world as a turn's first run met it, for one more run: the same answers, in their order and at their times. */
export class Recording implements Outside {
  readonly seed: Uint8Array | undefined;
  readonly packs: Packs;
  readonly #journal: MemoryJournal;
  readonly #key: TaskKey;
  readonly #records: Placed[];
  readonly #effects: Map<string, RecordedEffect>;

  constructor({ journal, outside }: MemorySession, key: TaskKey) {
    this.packs = outside.packs;
    this.#journal = journal;
    this.#key = key;
    this.#records = recordsOf(journal, key);
    this.#effects = new Map([...effectsIn(this.#records).values()].map((effect) => [effect.identity, effect]));
    this.seed = this.#records.map(({ record }) => record).find((record) => record.type === "seeded")?.seed;
  }

  /** Sends a session whose journal has been cut all that was still to reach it. */
  resume(session: MemorySession): void {
    const cut = session.journal.entries.length;
    session.time.at(0, () => session.dispatch());
    for (const { position, at, record } of this.#records) {
      const arrive = position > cut && arrivalOf(session, record);
      if (arrive) session.time.at(at, arrive, position);
      // The outbox outlives the node.
      if (position <= cut && record.type === "posted") this.post(session, record);
    }
  }

  fetch(session: MemorySession, command: FetchCommand, onPart: (part: ResponsePart) => void): () => void {
    const { key, effect, request } = command;
    const { time } = session;
    if (key !== this.#key) return () => {};
    const parts = this.#partsFor(session, effect);
    if (!parts && isJob(request.url) && !startsProcess(request.url)) return sendJob(session, command, onPart);
    if (!parts) return time.at(time.now, () => onPart(NOT_RECORDED));
    const takeBacks = parts
      .filter(({ record }) => record.error?.code !== "ABORT_ERR")
      .map(({ position, at, record: { type: _, effect: __, ...part } }) => {
        const answer = (): void => {
          this.#fileAgain(session, position - 1, effect);
          onPart(part);
        };
        return time.at(at, answer, position);
      });
    return () => {
      for (const takeBack of takeBacks) takeBack();
    };
  }

  post(session: MemorySession, { site, trace }: Posted): void {
    const [answer] = (site?.key === this.#key && this.#partsFor(session, site.effect)) || [];
    if (!site || !answer) return;
    const { data = NO_INPUT, error } = answer.record;
    const purpose = { kind: "answer", effect: site.effect, error } as const;
    session.time.at(answer.at, () => session.dispatch({ key: site.key, trace, input: data, purpose }), answer.position);
  }

  #fileAgain(session: MemorySession, position: number, effect: number): void {
    const record = this.#journal.entries[position - 1]?.record;
    if (record?.type === "filed" && isOfJob(record))
      session.files.file(decode(record.data), record.collectedFor && effect);
  }

  #partsFor({ journal }: MemorySession, effect: number): RecordedEffect["parts"] | undefined {
    const identity = effectsIn(recordsOf(journal, this.#key)).get(effect)?.identity;
    return this.#effects.get(identity ?? "")?.parts;
  }
}
