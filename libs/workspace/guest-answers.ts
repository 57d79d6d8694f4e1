/** All that a supervisor may say. It shares its user with model-written code, so none of it is taken on trust. */

import { z } from "zod";
import { type CallName, type Calls, type FromCodeGuest, MAX_ERROR_LENGTH, TAIL_BYTES } from "../protocol/code-guest.ts";
import { isFilePath } from "../protocol/file-path.ts";
import { CHUNK_BYTES, WINDOW_BYTES } from "../protocol/lanes.ts";
import { isArtifact, PACK_BYTES } from "../protocol/workspace.ts";

/** Linux's, less its NUL. */
const MAX_TARGET_BYTES = 4095;

const bytes = (least: number, most: number): z.ZodType<Uint8Array> =>
  z.custom<Uint8Array>((value) => value instanceof Uint8Array && value.length >= least && value.length <= most);

/** Stops at the first bad item: `z.array` would describe each of a million. */
const listOf = <Item>(item: z.ZodType<Item>): z.ZodType<Item[]> =>
  z.custom<Item[]>((value) => Array.isArray(value) && value.every((each) => item.safeParse(each).success));

const id = z.int();
const exitCode = z.int().min(0).max(255);
const mode = z.int().min(0).max(0o7777);
const mtime = z.int();

const pieces = listOf(
  z.tuple([z.string().regex(/^[\w-]{22}$/), z.int().min(1).max(PACK_BYTES), z.literal(""), z.literal(0)]),
).refine((all) => all.every(([, size], index) => size === PACK_BYTES || index === all.length - 1));

const entry = z.discriminatedUnion("kind", [
  z.strictObject({ kind: z.literal("file"), mode, mtime, pieces }),
  z.strictObject({ kind: z.literal("folder"), mode }),
  z.strictObject({
    kind: z.literal("link"),
    target: z
      .string()
      .max(MAX_TARGET_BYTES)
      .regex(/^[^\0\u0100-\uffff]+$/),
  }),
]);

const path = z.string().refine((text) => isFilePath(text) && !isArtifact(text));

const scanPage = z
  .strictObject({
    changes: listOf(z.tuple([path, entry.nullable()])),
    more: z.boolean(),
    busy: z.boolean(),
    unsure: z.boolean(),
  })
  .refine(({ changes, more }) => !more || changes.length > 0);

export const ANSWERS: { [Name in CallName]: z.ZodType<Calls[Name][1]> } = {
  ping: z.null(),
  run: z.strictObject({ exitCode, cause: z.enum(["killed", "disk", "processes"]).optional(), job: id.optional() }),
  kill: z.null(),
  clearUp: z.null(),
  spawn: z.null(),
  inspect: z
    .strictObject({ exitCode: exitCode.optional(), stdout: bytes(0, TAIL_BYTES), stderr: bytes(0, TAIL_BYTES) })
    .nullable(),
  stop: z.null(),
  scan: scanPage,
  nextPage: scanPage,
  fingerprint: z.string().max(64),
  read: listOf(bytes(0, PACK_BYTES)),
  pin: z.strictObject({ mode, mtime, size: z.number().min(0).refine(Number.isInteger) }).nullable(),
  amend: z.null(),
  place: z.null(),
  write: z.null(),
  seal: z.null(),
};

export const fromCodeGuest: z.ZodType<FromCodeGuest> = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("answer"), id, answer: z.unknown() }),
  z.strictObject({
    type: z.literal("failure"),
    id,
    code: z.enum(["invalid_request", "limit_exceeded", "internal"]),
    message: z.string().max(MAX_ERROR_LENGTH),
  }),
  z.strictObject({ type: z.literal("connection"), lane: id.negative() }),
  z.strictObject({ type: z.literal("data"), lane: id, data: bytes(1, CHUNK_BYTES) }),
  z.strictObject({ type: z.literal("credit"), lane: id, bytes: z.int().min(WINDOW_BYTES / 2) }),
  z.strictObject({ type: z.enum(["end", "close"]), lane: id }),
]);
