/** What the members of an export file hold: a stored format. */

import { z } from "zod";
import { NAME } from "../protocol/address.ts";
import { decode, encode } from "../protocol/codec.ts";
import { DormouseError, messageOf } from "../protocol/errors.ts";
import { BLOB_ID, CHUNK_BYTES, INLINE_BYTES } from "../protocol/payload.ts";
import { parse } from "../protocol/schema-issues.ts";
import { time } from "../protocol/schemas.ts";
import { assertCompleteMessagePack } from "../protocol/untrusted.ts";
import { PACK_BYTES } from "../protocol/workspace.ts";
import { badFile, type RawMember } from "./file.ts";

export const count = z.int().nonnegative();
/** Lua prints a larger number with an exponent. */
export const position = count.max(1e13);
export const version = z.string().regex(/^[0-9a-f]{32}$/);
export const bytes = z.custom<Uint8Array>((value) => value instanceof Uint8Array, "expected bytes");
const bytesUpTo = (most: number) => bytes.refine(({ length }) => length <= most, `expected at most ${most} bytes`);
const blobId = z.string().regex(BLOB_ID);
export const blobRef = z.strictObject({ id: blobId, size: count });
export const payload = z.union([bytesUpTo(INLINE_BYTES), blobRef]);
const name = z.string().regex(NAME);

/** A summary names no more of the sessions that failed. */
export const MAX_PROBLEMS = 100;

const MEMBERS = {
  start: z.object({ id: z.uuid(), tenant: name, at: time }),
  /** The next bytes of the bundle of the `agent` that follows. */
  bundle: z.object({ data: bytes }),
  agent: z.object({ name, version, current: z.boolean() }),
  /** All from here to its `done` or `void` is this session's. */
  session: z.object({
    agent: name,
    sessionId: z.string(),
    origin: position,
    head: position,
    createdAt: time,
    updatedAt: time,
    fault: z.string().max(1000).optional(),
  }),
  /** Blobs and packs come before whatever names them. */
  chunk: z.object({ id: blobId, index: count, data: bytesUpTo(CHUNK_BYTES) }),
  pack: z.object({ data: bytesUpTo(PACK_BYTES) }),
  snapshot: z.object({ data: payload }),
  /** `undelivered` has the positions of the messages that may not have reached their sessions. */
  journal: z.object({
    entries: z.array(z.object({ after: position, at: time, records: z.array(z.unknown()).min(1) })),
    undelivered: z.array(position),
  }),
  done: z.object({}),
  /** The session could not be read to its head. It may follow again. */
  void: z.object({}),
  end: z.object({
    agents: count,
    sessions: count,
    running: count,
    /** Blobs and packs that journals name and the fleet no longer has. */
    missing: count,
    failed: count,
    /** Of the first that failed. */
    problems: z.array(z.object({ agent: z.string(), session_id: z.string(), message: z.string() })),
  }),
};

type Kind = keyof typeof MEMBERS;
export type Body<Of extends Kind> = z.infer<(typeof MEMBERS)[Of]>;
export type Member = { [Of in Kind]: { kind: Of; body: Body<Of> } }[Kind];

export const memberOf = <Of extends Kind>(kind: Of, body: Body<Of>): RawMember => ({ kind, body: encode(body) });

/** Several times what a member of an export has. */
const MAX_VALUES = 400_000;

/** Reads MessagePack that anybody may have written. `what` names it in errors. */
export function decodeAs<Value>(schema: z.ZodType<Value>, encoded: Uint8Array, what: string, most = MAX_VALUES): Value {
  let value: unknown;
  let values: number;
  try {
    values = assertCompleteMessagePack(encoded);
    if (values <= most) value = decode(encoded);
  } catch (error) {
    throw new DormouseError("invalid_request", `${what} is malformed: ${messageOf(error)}`);
  }
  if (values > most) throw new DormouseError("limit_exceeded", `${what} has over ${most} values`);
  return parse(schema, value, what);
}

export function openMember({ kind, body }: RawMember): Member {
  if (!Object.hasOwn(MEMBERS, kind)) throw badFile(`has a member of an unknown kind, ${JSON.stringify(kind)}`);
  return { kind, body: decodeAs<unknown>(MEMBERS[kind as Kind], body, `the file's ${kind}`) } as Member;
}
