import { inlineSizeOf } from "../protocol/payload.ts";
import { dataOf, type JournalRecord } from "../protocol/records.ts";

const RECORD_OVERHEAD = 160;
const PIECE_BYTES = 64;
const MAX_BYTES_PER_CHARACTER = 3;

/** An upper estimate of a record's encoded size, without its `data`. */
export function fixedWeightOf(record: JournalRecord): number {
  return RECORD_OVERHEAD + variableWeightOf(record);
}

export const weightOf = (record: JournalRecord): number => fixedWeightOf(record) + (dataOf(record)?.length ?? 0);

function variableWeightOf(record: JournalRecord): number {
  switch (record.type) {
    case "accepted":
      return (
        inlineSizeOf(record.input) +
        (record.caller?.peer.length ?? 0) +
        text(record.schedule?.name) +
        ((record.files?.list.length ?? 0) + (record.restore?.memento.length ?? 0)) * PIECE_BYTES +
        text(record.restore?.from)
      );
    case "egressed":
      return text(record.method) + text(record.target) + text(record.refusal);
    case "restored":
      return text(record.from);
    case "restartable":
      return text(record.name);
    case "seeded":
      return record.seed.length;
    case "read":
      return text(record.scope) + record.clock.length * 9;
    case "stepped":
      return text(record.step);
    case "emitted":
      return text(record.scope) + text(record.name);
    case "logged":
      return text(record.scope) + text(record.text);
    case "resolved":
      return text(record.scope) + text(record.route);
    case "marked":
      return text(record.scope) + text(record.label);
    case "scheduled":
      return text(record.scope) + text(record.name) + text(record.cron?.expression) + text(record.cron?.timezone);
    case "unscheduled":
      return text(record.scope) + text(record.name);
    case "signalled":
      return text(record.name) + text(record.sender);
    case "asked":
      return text(record.scope) + text(record.hash) + text(JSON.stringify(record.ask));
    case "posted":
      return (
        (typeof record.to === "string" ? record.to.length : text(JSON.stringify(record.to))) +
        (record.site?.peer.length ?? 0) +
        text(JSON.stringify(record.purpose))
      );
    case "requested":
      return text(record.scope) + text(record.method) + text(record.url) + text(record.hash);
    case "responded":
      return (
        text(record.error?.message) + (record.head ? text(record.head.statusText + record.head.headers.join()) : 0)
      );
    case "interrupted":
    case "ended":
      return text(record.error?.name) + text(record.error?.message) + text(record.error?.stack);
    default:
      return 0;
  }
}

const text = (value: string | undefined): number => (value?.length ?? 0) * MAX_BYTES_PER_CHARACTER;
