import { z } from "zod";
import { type Address, checkAddress, partitionOf, tenantOf } from "../../libs/protocol/address.ts";
import { decode } from "../../libs/protocol/codec.ts";
import { DormouseError, messageOf } from "../../libs/protocol/errors.ts";
import type { GatewayTask, Task, Waiter } from "../../libs/protocol/fleet.ts";
import { assertWithin, type Limits } from "../../libs/protocol/limits.ts";
import { BLOB_ID, isBlob, NO_INPUT, type Payload } from "../../libs/protocol/payload.ts";
import type { Purpose } from "../../libs/protocol/records.ts";
import { parse } from "../../libs/protocol/schema-issues.ts";
import { busyPolicy, label, purpose } from "../../libs/protocol/schemas.ts";
import { FORMAT_VERSION, SUBJECT_TOKEN } from "../../libs/protocol/subjects.ts";
import {
  digestOf,
  MAX_IDEMPOTENCY_KEY_LENGTH,
  splitTaskId,
  TASK_KEY,
  type TaskKey,
  taskKeyFor,
} from "../../libs/protocol/task-key.ts";
import { TRACE_ID, traceIdFrom } from "../../libs/protocol/trace.ts";
import { assertCompleteMessagePack } from "../../libs/protocol/untrusted.ts";
import { encodeInput } from "../../libs/state/input.ts";

const token = z.string().regex(SUBJECT_TOKEN, "expected up to 128 letters, digits, - and _");
const blob = z.object({ id: z.string().regex(BLOB_ID), size: z.int().positive() });

// Any program that may publish tasks can also publish this form, so it is checked like the other.
const gatewayTask: z.ZodType<GatewayTask> = z.tuple([
  z.literal(FORMAT_VERSION),
  z.string().regex(TASK_KEY),
  z.string().regex(TRACE_ID),
  z.union([z.instanceof(Uint8Array), blob]),
  token,
  z.int(),
  z.boolean(),
  purpose.nullable(),
]);

const publishedTask = z.strictObject({
  v: z.literal(FORMAT_VERSION).optional(),
  input: z.unknown().optional(),
  input_blob: blob.optional(),
  idempotency_key: z.string().min(1).max(MAX_IDEMPOTENCY_KEY_LENGTH).optional(),
  traceparent: z.string().optional(),
  receipt: token.optional(),
  busy: busyPolicy.optional(),
  signal: label.optional(),
  cancel: z.string().optional(),
});

/** Who hears what became of a message. Filled in as far as the message could be read. */
export interface Sender {
  json?: true;
  key?: TaskKey;
  gateway?: Waiter;
  /** The last token of the subject that a program wants its receipt on. */
  receipt?: string;
}

export interface RawTask {
  address: Address;
  partition: number;
  data: Uint8Array;
  /** Names the message itself, the same in every delivery. */
  identify(): { id: string; storedAt: number };
}

/** Reads a message of the task stream. Throws an error that names the cause, with `sender` filled in so far. */
export function readTask(raw: RawTask, sender: Sender, partitions: number, limits: Limits): Task {
  const message = decodeEither(raw.data, sender);
  const task =
    Array.isArray(message) && !sender.json
      ? fromGateway(parse(gatewayTask, message, "task"), sender)
      : fromProgram(message, raw, sender, limits);
  checkAddress(raw.address, limits);
  const partition = partitionOf(raw.address, partitions);
  if (partition !== raw.partition) {
    throw new DormouseError("invalid_request", `this session is in partition ${partition}, not ${raw.partition}`);
  }
  assertWithin("the size of the input", isBlob(task.input) ? task.input.size : task.input.length, "valueBytes", limits);
  return task;
}

function decodeEither(data: Uint8Array, sender: Sender): unknown {
  // A MessagePack map or array starts with one of these bytes, and JSON text never does.
  const first = data[0] ?? 0;
  if (!((first >= 0x80 && first < 0xa0) || (first >= 0xdc && first < 0xe0))) sender.json = true;
  try {
    if (sender.json) return JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(data));
    assertCompleteMessagePack(data);
    return decode(data);
  } catch (error) {
    throw new DormouseError(
      "invalid_request",
      `the message is not valid ${sender.json ? "JSON" : "MessagePack"}: ${messageOf(error)}`,
    );
  }
}

function inputHashOf(input: Payload, purpose: Purpose | undefined): string {
  const hash = isBlob(input) ? input.id : digestOf(input);
  return purpose?.kind === "signal" ? digestOf(`${purpose.name} ${hash}`) : hash;
}

export function fromGateway([, key, trace, input, gateway, ticket, waits, given]: GatewayTask, sender: Sender): Task {
  sender.key = key;
  sender.gateway = { gateway, ticket };
  const purpose = given ?? undefined;
  return {
    key,
    trace,
    input,
    purpose,
    inputHash: inputHashOf(input, purpose),
    waiter: waits ? sender.gateway : undefined,
  };
}

function fromProgram(message: unknown, { address, identify }: RawTask, sender: Sender, limits: Limits): Task {
  sender.receipt = token.safeParse((message as { receipt?: unknown } | null)?.receipt).data;
  const fields = parse(publishedTask, message, "task");
  const trace = traceIdFrom(fields.traceparent);
  if (fields.cancel !== undefined) {
    const target = splitTaskId(tenantOf(address), fields.cancel);
    if (target?.address !== address)
      throw new DormouseError("invalid_request", "task.cancel: expected the id of one of this session's tasks");
    sender.key = target.key;
    return { key: target.key, trace, input: NO_INPUT, inputHash: "", purpose: { kind: "cancel" }, json: sender.json };
  }
  const { id, storedAt } = identify();
  const key = fields.idempotency_key ? taskKeyFor(address, fields.idempotency_key) : taskKeyFor(address, id, storedAt);
  sender.key = key;
  if ((fields.input === undefined) === (fields.input_blob === undefined)) {
    throw new DormouseError("invalid_request", "the task needs one of input and input_blob");
  }
  const input = fields.input_blob ?? encodeInput(fields.input, limits);
  const { signal, busy } = fields;
  const purpose: Purpose | undefined = signal
    ? { kind: "signal", name: signal, sender: "nats" }
    : busy && { kind: "task", busy };
  return { key, trace, input, purpose, inputHash: inputHashOf(input, purpose), json: sender.json };
}
