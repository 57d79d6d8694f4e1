import { inspect, isDeepStrictEqual } from "node:util";
import { decodeThrown } from "../guest/values.ts";
import { textOfPath } from "../protocol/file-path.ts";
import { isJob } from "../protocol/jobs.ts";
import { type Ended, type JournalRecord, OUTCOME_UNKNOWN, type TurnRecord } from "../protocol/records.ts";
import type { TaskKey } from "../protocol/task-key.ts";
import { OutcomeUnknownError } from "../sdk/outcome-unknown.ts";
import { contentHashOf } from "../session/file-tree.ts";
import { decodeValue } from "../state/value.ts";
import type { MemoryJournal } from "./memory-journal.ts";
import type { Sent } from "./memory-session.ts";
import { effectsIn, recordsOf } from "./recording.ts";

/** How a run that was cut has gone. After all but the first, it may rightly end otherwise than the first run. */
export type CutOutcome = "same" | "outcome_unknown" | "response_dropped" | "step_changed" | "clock_moved";

export interface CutRun {
  key: TaskKey;
  cut: number;
  first: MemoryJournal;
  again: MemoryJournal;
  sentFirst: Sent[];
  sentAgain: Sent[];
}

const show = (value: unknown): string => inspect(value, { depth: 4, breakLength: Number.POSITIVE_INFINITY });

const JOB_NAMES: Record<string, string> = {
  exec: "ctx.exec",
  spawn: "ctx.spawn",
  inspect: "a process's logs()",
  stop: "a process's stop()",
  parcel: "a grant of files",
};

function describeJob(url: string): string {
  const kind = new URL(url).pathname;
  return JOB_NAMES[kind] ?? `ctx.files.${kind}`;
}

/** In the words of the code that made it. Undefined for a record that is no effect. */
export function describe(record: JournalRecord): string | undefined {
  switch (record.type) {
    case "requested":
      return isJob(record.url) ? describeJob(record.url) : `${record.method} ${record.url}`;
    case "asked":
      return `ctx.${record.ask.kind === "signal" ? `waitFor(${show(record.ask.name)})` : record.ask.kind}`;
    case "stepped":
      return `step ${record.step}`;
    case "emitted":
      return `ctx.emit(${show(record.name)}, ${show(decodeValue(record.data))})`;
    case "scheduled":
      return `ctx.schedule(${show(record.name)}, …, ${show(decodeValue(record.data))})`;
    case "unscheduled":
      return `ctx.unschedule(${show(record.name)})`;
    default:
      return undefined;
  }
}

/** The first place in which two values differ. */
function differenceOf(path: string, first: unknown, again: unknown): string | undefined {
  if (isDeepStrictEqual(first, again)) return undefined;
  if (first && again && typeof first === "object" && typeof again === "object") {
    for (const name of Object.keys({ ...first, ...again })) {
      const inner = Array.isArray(first) ? `${path}[${name}]` : `${path}.${name}`;
      const difference = differenceOf(inner, Reflect.get(first, name), Reflect.get(again, name));
      if (difference) return difference;
    }
  }
  return `${path} is ${show(again)}, and was ${show(first)} in the first run`;
}

/** The turn's history leaves out what a restarted response has retracted. */
const historyOf = (journal: MemoryJournal, key: TaskKey): TurnRecord[] =>
  journal.foldTo(journal.positionOf("ended", key) - 1).turn?.history ?? [];

/** A sandbox reports its readings late, so a cut can lose one that is older than itself. The next run reads anew. */
function losesPastReading({ key, cut, first, again }: CutRun): boolean {
  const timesIn = (journal: MemoryJournal): number[] =>
    historyOf(journal, key).flatMap((record) =>
      record.type === "read" ? record.clock.filter((_, i) => i % 2 === 0) : [],
    );
  const cutAt = first.entries[cut - 1]?.at ?? 0;
  const [before, after] = [first, again].map((journal) => timesIn(journal).filter((time) => time < cutAt));
  return !isDeepStrictEqual(before, after);
}

function effectsOf(journal: MemoryJournal, key: TaskKey): string[] {
  const detail = (record: TurnRecord): string => ("hash" in record ? ` (hash ${record.hash})` : "");
  return historyOf(journal, key).flatMap((record) => describe(record)?.concat(detail(record)) ?? []);
}

function effectDifference({ key, first, again }: CutRun): string | undefined {
  const missing = effectsOf(first, key);
  const added: string[] = [];
  for (const effect of effectsOf(again, key)) {
    const index = missing.indexOf(effect);
    if (index < 0) added.push(effect);
    else missing.splice(index, 1);
  }
  const words = [added[0] && `adds ${added[0]}`, missing[0] && `leaves out ${missing[0]}`].filter(Boolean);
  return words.length > 0 ? `the turn ${words.join(" and ")}` : undefined;
}

function repetition({ key, cut, again, sentFirst, sentAgain }: CutRun): string | undefined {
  const effects = effectsIn(recordsOf(again, key).filter(({ position }) => position <= cut));
  for (const { effect, idempotencyKey } of sentAgain) {
    const { asked, parts = [] } = effects.get(effect) ?? {};
    if (!asked) continue;
    const isUnsafe = asked.record.type === "requested" && !asked.record.safe;
    if (isUnsafe || parts.at(-1)?.record.done) return `${describe(asked.record)} is sent a second time`;
    if (sentFirst.some((sent) => sent.effect === effect && sent.idempotencyKey !== idempotencyKey))
      return `${describe(asked.record)} is sent again under another idempotency key`;
  }
  return undefined;
}

/** Times are left out: a write that is done again is done later. */
function fileDifference({ key, first, again }: CutRun): string | undefined {
  const [before, after] = [first, again].map((journal) => {
    const entries = [...journal.foldTo(journal.positionOf("ended", key)).workspace.tree.walk()];
    return new Map(entries.map(([path, it]) => [path, it.kind === "file" ? [it.mode, contentHashOf(it)] : it]));
  }) as [Map<string, unknown>, Map<string, unknown>];
  const path = [...before.keys(), ...after.keys()].find((it) => !isDeepStrictEqual(before.get(it), after.get(it)));
  if (path === undefined) return undefined;
  const how = !after.has(path) ? "is missing" : before.has(path) ? "is not as in the first run" : "is new";
  return `the file ${show(textOfPath(path))} ${how}`;
}

function endDifference(run: CutRun): string | undefined {
  const { key, first, again } = run;
  if (again.lookUp(key)?.type !== "ended") return "the turn does not end";
  const [before, after] = [first, again].map((journal) => {
    const { data, error } = journal.lookUp(key) as Ended;
    return {
      error: error && `${error.name}: ${error.message}`,
      output: data && decodeValue(data),
      state: journal.stateAt(journal.positionOf("ended", key)),
    };
  });
  const differences = (["error", "output", "state"] as const).map((name) =>
    differenceOf(name, before?.[name], after?.[name]),
  );
  return [effectDifference(run), ...differences, fileDifference(run)].filter(Boolean).join("; ") || undefined;
}

export function outcomeOf(run: CutRun): CutOutcome {
  const { key, cut, first, again } = run;
  const original = recordsOf(first, key).map(({ record }) => record);
  const isNew = (record: JournalRecord): boolean => !original.some((other) => isDeepStrictEqual(other, record));
  const later = recordsOf(again, key).flatMap(({ position, record }) => (position > cut ? record : []));
  const hasNewError = (code: string): boolean =>
    later.some((record) => record.type === "responded" && record.error?.code === code && isNew(record));
  const isUnknownStep = (record: JournalRecord): boolean =>
    record.type === "stepped" && record.threw === true && decodeThrown(record.data) instanceof OutcomeUnknownError;
  if (hasNewError(OUTCOME_UNKNOWN) || later.some(isUnknownStep)) return "outcome_unknown";
  if (hasNewError("ECONNRESET")) return "response_dropped";
  const isChangedStep = (record: JournalRecord): boolean =>
    record.type === "stepped" &&
    original.some((other) => other.type === "stepped" && other.step === record.step) &&
    isNew(record);
  if (later.some(isChangedStep)) return "step_changed";
  return endDifference(run) && losesPastReading(run) ? "clock_moved" : "same";
}

/** What is wrong with the run, if anything is. */
export function faultOf(run: CutRun, outcome: CutOutcome): string | undefined {
  const end = run.again.lookUp(run.key);
  if (end?.type === "ended" && end.error?.code === "diverged") return end.error.message;
  return repetition(run) ?? (outcome === "same" ? endDifference(run) : undefined);
}
