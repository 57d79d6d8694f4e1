/** What an imported journal may hold. A field that is not listed is refused, so that none is lost in silence. */

import { z } from "zod";
import { EVENT_TYPE, MAX_CLOCK_LENGTH, MAX_NAME_LENGTH, MAX_URL_LENGTH } from "../protocol/guest.ts";
import type { HibernationReason, Snapshot, StoredRecord } from "../protocol/records.ts";
import { ask, callSite, cron, label, parcel, piece, purpose, time } from "../protocol/schemas.ts";
import { TASK_KEY } from "../protocol/task-key.ts";
import { TRACE_ID } from "../protocol/trace.ts";
import { blobRef, bytes, count, payload, position, version } from "./members.ts";

/** An entry's size is limited as a whole. */
const text = z.string();
const short = z.string().max(4 * MAX_NAME_LENGTH);
const flag = z.literal(true).optional();
const key = z.string().regex(TASK_KEY);
const trace = z.string().regex(TRACE_ID);
const scope = short;
const effect = count;
const identity = { key, trace, inputHash: short, json: flag };
const taskError = z.strictObject({ code: short, name: text, message: text, stack: text.optional() });
const schedule = { name: label, at: time, cron: cron.optional(), declared: flag, data: payload };
const restorePoint = { position, from: text.optional() };

/** These are all that a session sends. */
const SENT = new Set(["task", "cancel", "answer", "probe"]);

const REASONS: Record<HibernationReason, 0> = {
  idle: 0,
  agent: 0,
  request: 0,
  capacity: 0,
  drain: 0,
  waiting: 0,
  memory: 0,
};

/** So the compiler points out a record or a field that is missing here. */
type Shapes = { [Record in StoredRecord as Record["type"]]: { [Field in Exclude<keyof Record, "type">]: z.ZodType } };

const SHAPES = {
  accepted: {
    ...identity,
    input: payload,
    caller: callSite.optional(),
    schedule: z.strictObject({ name: label, next: time.optional() }).optional(),
    files: parcel.optional(),
    upload: flag,
    restore: z.strictObject({ memento: z.array(piece), ...restorePoint }).optional(),
  },
  started: { ...identity, version },
  paused: { ...identity, ranMs: z.number().nonnegative() },
  suspended: { until: time.optional() },
  resumed: identity,
  took: { effect },
  interrupted: { error: taskError },
  signalled: { ...identity, name: label, sender: label, data: payload },
  posted: {
    to: z.union([text, z.strictObject({ skill: text, session: text.optional(), agents: z.array(text) })]),
    key,
    trace,
    purpose: purpose.refine(({ kind }) => SENT.has(kind), "no session sends such a message"),
    site: callSite.optional(),
    data: payload.optional(),
  },
  filed: { collectedFor: count.optional(), data: payload },
  restartable: { name: label, data: payload.optional() },
  egressed: { method: text, target: text, refusal: text.optional() },
  restored: { ...restorePoint, data: payload },
  spent: {
    usage: z.strictObject({ model: text, input: z.number().min(0), output: z.number().min(0), estimated: flag }),
  },
  rescheduled: { name: label, next: time.optional() },
  seeded: { seed: bytes.refine(({ length }) => length <= MAX_NAME_LENGTH) },
  read: { scope, clock: z.array(count).max(MAX_CLOCK_LENGTH) },
  fired: { timer: count },
  seen: { effect },
  stepped: { step: scope, threw: flag, data: payload },
  emitted: { scope, name: z.string().regex(EVENT_TYPE), data: payload, key: key.optional(), json: flag },
  logged: { scope, level: z.enum(["debug", "info", "warn", "error"]), text },
  resolved: { scope, route: text },
  marked: { scope, label, key: key.optional(), data: payload.optional(), stateVersion: count.optional() },
  scheduled: { scope, ...schedule },
  unscheduled: { scope, name: label },
  requested: {
    effect,
    scope,
    method: short,
    url: z.string().max(MAX_URL_LENGTH).refine(URL.canParse),
    hash: short,
    safe: z.boolean(),
    keep: z.tuple([count, count]).optional(),
    data: payload.optional(),
  },
  asked: { effect, scope, hash: short, ask },
  responded: {
    effect,
    head: z.strictObject({ status: count, statusText: text, headers: z.array(z.tuple([text, text])) }).optional(),
    data: payload.optional(),
    done: flag,
    error: z.strictObject({ code: text, message: text }).optional(),
    offer: key.optional(),
    from: text.optional(),
  },
  restarted: { key, effect, from: position },
  changed: { data: payload },
  ended: {
    ...identity,
    data: payload.optional(),
    error: taskError.optional(),
    usage: z.strictObject({ input_tokens: z.number(), output_tokens: z.number() }).optional(),
    stateVersion: count.optional(),
    awaited: flag,
  },
  woke: { node: short, reason: text.optional() },
  hibernated: { reason: z.enum(Object.keys(REASONS)) },
} satisfies Shapes;

const of = (type: string, shape: z.ZodRawShape) => z.strictObject({ type: z.literal(type), ...shape });
const records = Object.entries(SHAPES).map(([type, shape]) => of(type, shape));
export const storedRecord = z.discriminatedUnion("type", records as [never]) as unknown as z.ZodType<StoredRecord>;

const restarts = z.array(z.tuple([label, bytes]));

export const snapshot = z.strictObject({
  position,
  state: z.array(bytes),
  inbox: z.array(of("accepted", { ...SHAPES.accepted, input: z.union([bytes, blobRef]) })),
  requests: z.array(z.tuple([text, bytes])),
  signals: z.array(of("signalled", { ...SHAPES.signalled, data: bytes })),
  schedules: z.array(z.strictObject({ ...schedule, data: bytes })),
  tokens: z.number().min(0),
  stateVersion: count.optional(),
  workspace: z.strictObject({ parts: z.array(bytes), restarts }).optional(),
} satisfies Record<keyof Snapshot, z.ZodType>) as unknown as z.ZodType<Snapshot>;

export const memento = z.strictObject({ state: bytes.optional(), stateVersion: count, restarts });
export const restoration = memento.extend({ files: bytes });
export const launch = z.object({ command: text, cwd: text.optional(), env: z.record(text, text).optional() });
