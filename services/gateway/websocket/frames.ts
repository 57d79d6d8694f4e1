/** What a caller may send on a WebSocket. */

import { z } from "zod";
import { DormouseError, messageOf } from "../../../libs/protocol/errors.ts";
import { parse } from "../../../libs/protocol/schema-issues.ts";
import { busyPolicy, duration, label, skill } from "../../../libs/protocol/schemas.ts";
import { idempotencyKey, taskInput } from "../tasks.ts";

const id = z.union([z.string().max(128), z.int()]);
const session = { id, agent: z.string(), session_id: z.string() };
const sending = { ...session, idempotency_key: idempotencyKey.optional(), traceparent: z.string().optional() };
const wait = duration.optional();

const send = z.strictObject({
  type: z.literal("send"),
  ...sending,
  input: taskInput,
  busy: busyPolicy.optional(),
  wait,
});
const sendBySkill = send.omit({ agent: true }).extend({ skill, session_id: z.string().optional() });

const frame = z.discriminatedUnion("type", [
  send,
  z.strictObject({ type: z.literal("signal"), ...sending, name: label, data: z.unknown().default(null) }),
  z.strictObject({ type: z.literal("get"), id, task_id: z.string(), wait }),
  z.strictObject({ type: z.literal("cancel"), id, task_id: z.string(), wait }),
  z.strictObject({ type: z.literal("follow"), ...session, after: z.int().nonnegative().default(0) }),
  z.strictObject({ type: z.literal("unfollow"), id, subscription: id }),
]);

export type FrameId = z.infer<typeof id>;
export type Frame<Type = string> = Extract<z.infer<typeof frame | typeof sendBySkill>, { type: Type }>;

export function decodeFrame(data: Buffer, isBinary: boolean): unknown {
  if (isBinary) throw new DormouseError("invalid_request", "the frame is binary: send JSON as text");
  try {
    return JSON.parse(data.toString());
  } catch (error) {
    throw new DormouseError("invalid_request", `the frame is not valid JSON: ${messageOf(error)}`);
  }
}

/** Read apart from the rest, so that a frame with a fault still gets its answer. */
export const idOf = (value: unknown): FrameId | null => id.safeParse((value as Frame | null)?.id).data ?? null;

export function checkFrame(value: unknown): Frame {
  const { type, skill } = (value ?? {}) as { type?: unknown; skill?: unknown };
  return type === "send" && skill !== undefined ? parse(sendBySkill, value, "frame") : parse(frame, value, "frame");
}
