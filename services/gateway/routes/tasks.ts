import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { z } from "zod";
import { isUnavailable } from "../../../libs/bus/retry.ts";
import { needsBlob, putBlob } from "../../../libs/journal/blobs.ts";
import { latestRecordOf } from "../../../libs/journal/packing.ts";
import { type Address, agentPathOf, checkAddress } from "../../../libs/protocol/address.ts";
import { DormouseError, errorOf } from "../../../libs/protocol/errors.ts";
import type { TaskRecord } from "../../../libs/protocol/records.ts";
import { parse } from "../../../libs/protocol/schema-issues.ts";
import {
  freshTaskKey,
  MAX_IDEMPOTENCY_KEY_LENGTH,
  splitTaskId,
  type TaskKey,
  taskIdOf,
  taskKeyFor,
} from "../../../libs/protocol/task-key.ts";
import { traceIdFrom } from "../../../libs/protocol/trace.ts";
import { TASK_DELETED } from "../../../libs/session/admission.ts";
import { receiptOf } from "../../../libs/session/public.ts";
import { encodeInput } from "../../../libs/state/input.ts";
import { follow } from "../follow.ts";
import type { Gateway } from "../gateway.ts";
import { renderTask } from "../render.ts";
import { addressIn, SESSION_PATH, waitIn, whileWanted } from "../requests.ts";

const taskBody = z.strictObject({ input: z.unknown().refine((input) => input !== undefined, "missing") });
const idempotencyKey = z.string().min(1).max(MAX_IDEMPOTENCY_KEY_LENGTH);

const noSuchTask = (): DormouseError => new DormouseError("not_found", "there is no task with this id");

export function taskRoutes(app: FastifyInstance, gateway: Gateway): void {
  const { config, store, agents, submissions } = gateway;

  async function lookUp(address: Address, key: TaskKey): Promise<TaskRecord> {
    const [found] = await store.lookUp({ address, keys: [key] });
    if (found === "deleted") throw errorOf(TASK_DELETED);
    if (found) return found;
    throw noSuchTask();
  }

  /** The task's latest record, once it has ended or the wait is over. */
  async function awaitTask(address: Address, key: TaskKey, waitMs: number, reply: FastifyReply): Promise<TaskRecord> {
    if (waitMs <= 0) return lookUp(address, key);
    const signal = whileWanted(reply, gateway, waitMs);
    // In this order, an end that the look-up misses lies past the head.
    const head = (await store.describe({ address }))?.head ?? 0;
    let record = await lookUp(address, key);
    if (record.type === "ended") return record;
    for await (const entry of follow(gateway, address, head, signal)) {
      record = latestRecordOf(entry, key) ?? record;
      if (record.type === "ended") break;
    }
    return record;
  }

  function keyOf({ headers }: FastifyRequest, address: Address): TaskKey {
    const given = headers["idempotency-key"];
    return given === undefined
      ? freshTaskKey(address)
      : taskKeyFor(address, parse(idempotencyKey, given, "Idempotency-Key"));
  }

  app.post(`${SESSION_PATH}/tasks`, async (request, reply) => {
    const startedAt = performance.now();
    const address = addressIn(request, gateway);
    const waitMs = waitIn(request);
    const key = keyOf(request, address);
    const encoded = encodeInput(parse(taskBody, request.body, "body").input, config.limits);
    if (!agents.peek(agentPathOf(address))) await agents.get(agentPathOf(address));
    const input = needsBlob(encoded) ? await putBlob(store, address, encoded) : encoded;
    const trace = traceIdFrom(request.headers.traceparent as string | undefined);

    const { receipt, ended } = await submissions.submit({ address, key, trace, input, waitMs });
    let record: TaskRecord | undefined = ended;
    if (!record && waitMs > 0) {
      // The task is kept whatever happens to the wait, and the caller must hear that.
      record = await awaitTask(address, key, waitMs - (performance.now() - startedAt), reply).catch((error) =>
        receipt && isUnavailable(error) ? undefined : Promise.reject(error),
      );
    }
    reply.type("application/json");
    if (record?.type !== "ended") reply.code(202).header("location", `/v1/tasks/${taskIdOf(address, key)}`);
    if (record) return renderTask(store, address, record);
    return receipt && JSON.stringify(receiptOf(address, key, receipt.trace, receipt.status));
  });

  app.get<{ Params: { id: string } }>("/v1/tasks/:id", async (request, reply) => {
    const task = splitTaskId(request.tenant, request.params.id);
    try {
      checkAddress(task?.address ?? "", config.limits);
    } catch {
      throw noSuchTask();
    }
    const { address, key } = task as NonNullable<typeof task>;
    const record = await awaitTask(address, key, waitIn(request), reply);
    reply.type("application/json");
    return renderTask(store, address, record);
  });
}
