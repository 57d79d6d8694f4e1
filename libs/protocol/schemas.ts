/** Checks for the parts of messages that more than one service reads from outside. */

import { z } from "zod";
import { NAME, PEER } from "./address.ts";
import { type Cron, OVERLAP_POLICIES } from "./cron.ts";
import { toMilliseconds } from "./duration.ts";
import { messageOf } from "./errors.ts";
import { LABEL, LABEL_RULE, MAX_NAME_LENGTH, MAX_TEXT_LENGTH } from "./guest.ts";
import type { Purpose } from "./records.ts";
import { MAX_SKILL_LENGTH } from "./routing.ts";
import { MAX_IDEMPOTENCY_KEY_LENGTH, TASK_KEY } from "./task-key.ts";
import { BUSY_POLICIES } from "./task-status.ts";
import { PACK_BYTES, type Parcel, type Piece } from "./workspace.ts";

export const label = z.string().regex(LABEL, `expected ${LABEL_RULE}`);
export const skill = z.string().min(1).max(MAX_SKILL_LENGTH);
export const taskInput = z.unknown().refine((input) => input !== undefined, "missing");
export const idempotencyKey = z.string().min(1).max(MAX_IDEMPOTENCY_KEY_LENGTH);
export const busyPolicy = z.enum(BUSY_POLICIES);
/** Milliseconds since 1970, up to the last that a Date can hold. */
export const time = z.int().min(0).max(8.64e15);

/** Gives milliseconds. */
export const duration = z.union([z.number(), z.string()]).transform((value, { issues }) => {
  try {
    return toMilliseconds(value);
  } catch (error) {
    issues.push({ code: "custom", message: messageOf(error), input: value });
    return z.NEVER;
  }
});

export const cron: z.ZodType<Cron> = z.object({
  expression: label,
  timezone: label,
  overlap: z.enum(OVERLAP_POLICIES),
});

const peer = z.string().regex(PEER);
const count = z.int().nonnegative();
export const callSite = z.object({ peer, key: z.string().regex(TASK_KEY), effect: count, depth: count });
const error = z.object({ code: z.string().max(MAX_NAME_LENGTH), message: z.string().max(MAX_TEXT_LENGTH) });

const digest = z.string().regex(/^[A-Za-z0-9_-]{22}$/);
export const piece: z.ZodType<Piece> = z
  .tuple([digest, z.int().positive(), digest, count])
  .refine(([, size, , offset]) => offset + size <= PACK_BYTES);
/** Enough for the list of a workspace at its default limit. */
const MAX_LIST_PIECES = 128;
export const parcel: z.ZodType<Parcel> = z.object({ origin: count, list: z.array(piece).max(MAX_LIST_PIECES) });

const restore = z.object({ memento: z.array(piece), position: count, from: z.string().optional() });

export const purpose: z.ZodType<Purpose> = z.discriminatedUnion("kind", [
  z.object({
    kind: z.literal("task"),
    busy: busyPolicy.optional(),
    caller: callSite.optional(),
    files: parcel.optional(),
    forWorker: z.literal(true).optional(),
  }),
  z.object({ kind: z.literal("upload"), files: parcel, restore: restore.optional() }),
  z.object({ kind: z.literal("signal"), name: label, sender: label }),
  z.object({ kind: z.literal("cancel"), caller: callSite.optional(), cycle: error.shape.message.optional() }),
  z.object({ kind: z.literal("answer"), effect: count, error: error.optional() }),
  z.object({ kind: z.literal("probe"), origin: callSite, path: z.array(peer).max(128) }),
  z.object({ kind: z.literal("schedule"), name: label, at: time, cron }),
]);

const call = z.object({
  kind: z.enum(["call", "send"]),
  session: z.string().max(MAX_TEXT_LENGTH).optional(),
  busy: busyPolicy.optional(),
  files: parcel.optional(),
});

export const ask = z.union([
  z.object({ kind: z.literal("sleep"), until: time }),
  z.object({ kind: z.literal("signal"), name: label, until: time.optional() }),
  z.object({ kind: z.literal("receive"), until: time.optional() }),
  call.extend({ agent: z.string().regex(NAME) }),
  call.extend({ skill }),
  z.object({ kind: z.literal("sync") }),
]);
