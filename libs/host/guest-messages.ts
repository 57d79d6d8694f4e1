import { z } from "zod";
import type { TaskError } from "../protocol/api.ts";
import {
  EVENT_TYPE,
  type FromGuest,
  MAX_CLOCK_LENGTH,
  MAX_NAME_LENGTH,
  MAX_SOCKET_WRITE_BYTES,
  MAX_TEXT_LENGTH,
  MAX_URL_LENGTH,
} from "../protocol/guest.ts";
import { ask, cron, label, time } from "../protocol/schemas.ts";

const number = z.int().nonnegative();
const bytes = z.instanceof(Uint8Array);
const text = z.string().max(MAX_TEXT_LENGTH);
/** A step's name and its occurrence. */
const scope = z.string().max(MAX_NAME_LENGTH + 16);
const method = z.string().max(MAX_NAME_LENGTH);
const flag = z.literal(true).optional();

const error: z.ZodType<TaskError> = z.object({
  code: z.enum([
    "agent_error",
    "invalid_input",
    "invalid_value",
    "limit_exceeded",
    "budget_exceeded",
    "cancelled",
    "outcome_unknown",
    "diverged",
    "migration_failed",
  ]),
  name: z.string().max(MAX_NAME_LENGTH),
  message: text,
  stack: text.optional(),
});

const request = z.object({
  method,
  url: z.string().max(MAX_URL_LENGTH).refine(URL.canParse),
  headers: z.array(z.tuple([z.string(), z.string()])),
  body: bytes.optional(),
});

const of = <Type extends string, Shape extends z.ZodRawShape>(type: Type, shape: Shape) =>
  z.object({ type: z.literal(type), ...shape });

const socketCommand = z.discriminatedUnion("command", [
  of("socket", { socket: number, command: z.literal("connect"), turn: number, host: text, port: number }),
  of("socket", {
    socket: number,
    command: z.literal("write"),
    data: bytes.refine(({ length }) => length <= MAX_SOCKET_WRITE_BYTES),
  }),
  of("socket", { socket: number, command: z.enum(["more", "end", "close"]) }),
]);

/** Everything that a sandbox may say. Fields that are not listed are dropped, so none reaches the journal. */
export const fromGuest: z.ZodType<FromGuest> = z.tuple([
  number,
  z.discriminatedUnion("type", [
    of("end", {
      output: bytes.optional(),
      error: error.optional(),
      change: bytes.optional(),
      whole: bytes.optional(),
      stateVersion: number.optional(),
      hibernate: flag,
    }),
    of("stepped", { step: scope, threw: flag, data: bytes }),
    of("fetch", { effect: number, scope, hash: z.string().max(MAX_NAME_LENGTH), request }),
    of("abort", { effect: number }),
    of("seen", { effect: number }),
    of("fired", { timer: number }),
    of("seeded", { seed: bytes.refine(({ length }) => length <= MAX_NAME_LENGTH) }),
    of("read", { scope, clock: z.array(number).max(MAX_CLOCK_LENGTH) }),
    of("emitted", { scope, name: z.string().regex(EVENT_TYPE), data: bytes }),
    of("logged", { scope, level: z.enum(["debug", "info", "warn", "error"]), text }),
    of("resolved", { scope, route: z.string().max(MAX_URL_LENGTH + MAX_NAME_LENGTH) }),
    of("ask", { effect: number, scope, hash: z.string().max(MAX_NAME_LENGTH), ask, data: bytes.optional() }),
    of("waiting", { parts: number, until: time.optional(), pinned: flag }),
    of("reply", { effect: number, data: bytes.optional(), error: error.optional() }),
    of("took", { effect: number }),
    of("replayed", {}),
    of("marked", { scope, label, data: bytes.optional(), stateVersion: number.optional() }),
    of("scheduled", { scope, name: label, at: time, cron: cron.optional(), data: bytes }),
    of("unscheduled", { scope, name: label }),
    socketCommand,
    of("telemetry", { turn: number, request }),
    of("mask", { id: number, data: bytes }),
    of("warning", { text }),
    of("pong", {}),
    of("inspected", { definition: z.string().optional(), error: error.optional() }),
  ]),
]);
