import { z } from "zod";
import type { Unsubscribe } from "../../../libs/bus/bus.ts";
import { encodePublic } from "../../../libs/journal/public-message.ts";
import { sendBySkill } from "../../../libs/journal/routed.ts";
import { NAME } from "../../../libs/protocol/address.ts";
import type { TaskBody } from "../../../libs/protocol/api.ts";
import { decode } from "../../../libs/protocol/codec.ts";
import { DormouseError, messageOf, refusalOf } from "../../../libs/protocol/errors.ts";
import type { Receipt } from "../../../libs/protocol/fleet.ts";
import { type RoutingApi, skillSubject } from "../../../libs/protocol/routing.ts";
import { parse } from "../../../libs/protocol/schema-issues.ts";
import { busyPolicy, idempotencyKey, skill, taskInput } from "../../../libs/protocol/schemas.ts";
import { FORMAT_VERSION, publicSubjects, SUBJECT_TOKEN } from "../../../libs/protocol/subjects.ts";
import { assertCompleteMessagePack } from "../../../libs/protocol/untrusted.ts";
import { receiptOf } from "../../../libs/session/public.ts";
import { statusOf } from "../../../libs/session/tasks.ts";
import type { Parts } from "../parts.ts";

const MAX_OPEN = 1000;
const MAX_OPEN_BYTES = 64 * 1024 * 1024;
const OPEN_BRACE = 0x7b;

const withReceipt = z.object({ receipt: z.string().regex(SUBJECT_TOKEN) });
// No stream keeps these messages, so a publisher has to be able to send one again until its receipt comes.
const publishedTask = z.strictObject({
  ...withReceipt.shape,
  v: z.literal(FORMAT_VERSION).optional(),
  skill,
  input: taskInput,
  idempotency_key: idempotencyKey,
  session_id: z.string().optional(),
  busy: busyPolicy.optional(),
  traceparent: z.string().optional(),
});

function read(data: Uint8Array, json: boolean): unknown {
  try {
    if (json) return JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(data));
    assertCompleteMessagePack(data);
    return decode(data);
  } catch (error) {
    throw new DormouseError("invalid_request", `the message cannot be read: ${messageOf(error)}`);
  }
}

/** Takes tasks that programs on NATS send to a skill, as a gateway would. */
export function servePublishers({ bus, config, store, submissions }: Parts, routing: RoutingApi): Unsubscribe {
  const open = { count: 0, bytes: 0 };

  function send(tenant: string, message: unknown): Promise<TaskBody> {
    const { skill, session_id: session, input, busy, traceparent, ...rest } = parse(publishedTask, message, "task");
    const task = { tenant, skill, session, input, busy, traceparent, idempotencyKey: rest.idempotency_key };
    return sendBySkill({ routing, store, limits: config.limits }, task, {
      async submit(submission) {
        const { trace, status } = (await submissions.submit({ ...submission, waitMs: 0 })).receipt as Receipt;
        return receiptOf(submission.address, submission.key, trace, status);
      },
      found: (address, record) => receiptOf(address, record.key, record.trace, statusOf(record)),
    });
  }

  async function take(tenant: string, data: Uint8Array): Promise<void> {
    const json = data[0] === OPEN_BRACE;
    let answerTo = publicSubjects.rejected(`${tenant}._._`);
    open.count++;
    open.bytes += data.length;
    try {
      const message = read(data, json);
      const receipt = withReceipt.safeParse(message).data?.receipt;
      if (receipt) answerTo = publicSubjects.receipts(tenant, receipt);
      if (open.count > MAX_OPEN || open.bytes > MAX_OPEN_BYTES)
        throw new DormouseError("unavailable", "too many tasks are being routed: publish it again");
      bus.publish(answerTo, encodePublic(await send(tenant, message), json));
    } catch (error) {
      bus.publish(answerTo, encodePublic({ status: "rejected", error: refusalOf(error) }, json));
    } finally {
      open.count--;
      open.bytes -= data.length;
    }
  }

  return bus.subscribe(
    skillSubject("*"),
    ({ subject, data }) => {
      const tenant = subject.slice(skillSubject("").length);
      if (NAME.test(tenant)) void take(tenant, data);
    },
    "servers",
  );
}
