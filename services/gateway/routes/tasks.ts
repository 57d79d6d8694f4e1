import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { z } from "zod";
import type { Purpose } from "../../../libs/protocol/records.ts";
import { parse } from "../../../libs/protocol/schema-issues.ts";
import { busyPolicy, label, skill } from "../../../libs/protocol/schemas.ts";
import { taskIdOf } from "../../../libs/protocol/task-key.ts";
import type { Gateway } from "../gateway.ts";
import { addressIn, SESSION_PATH, waitIn, whileWanted } from "../requests.ts";
import { CANCEL_WAIT_MS, idempotencyKey, type Sending, type TaskReply, Tasks, taskInput, type Wait } from "../tasks.ts";

const taskBody = z.strictObject({ input: taskInput, busy: busyPolicy.optional() });
const skillTaskBody = taskBody.extend({ skill, session_id: z.string().optional() });
const signalBody = z.strictObject({ data: z.unknown().default(null) }).prefault({});

type ByTask = { Params: { id: string } };

export function taskRoutes(app: FastifyInstance, gateway: Gateway): void {
  const tasks = new Tasks(gateway);

  const waitOf = (request: FastifyRequest, reply: FastifyReply, fallback?: number): Wait => ({
    milliseconds: waitIn(request, fallback),
    signal: (milliseconds) => whileWanted(reply, gateway, milliseconds),
  });

  function sendingOf(request: FastifyRequest, input: unknown, purpose: Purpose | undefined): Sending {
    const { "idempotency-key": key, traceparent } = request.headers;
    return {
      address: addressIn(request, gateway),
      input,
      purpose,
      idempotencyKey: key === undefined ? undefined : parse(idempotencyKey, key, "Idempotency-Key"),
      traceparent: traceparent as string | undefined,
    };
  }

  function answer(reply: FastifyReply, { address, key, ended, render }: TaskReply): string | Promise<string> {
    if (!ended) reply.code(202).header("location", `/v1/tasks/${taskIdOf(address, key)}`);
    reply.type("application/json");
    return render();
  }

  app.post(`${SESSION_PATH}/tasks`, async (request, reply) => {
    const { input, busy } = parse(taskBody, request.body, "body");
    return answer(
      reply,
      await tasks.send(sendingOf(request, input, busy && { kind: "task", busy }), waitOf(request, reply)),
    );
  });

  app.post("/v1/tasks", async (request, reply) => {
    const { session_id: session, skill, input, busy } = parse(skillTaskBody, request.body, "body");
    const { tenant, headers } = request;
    const key = parse(idempotencyKey.optional(), headers["idempotency-key"], "Idempotency-Key");
    const traceparent = headers.traceparent as string | undefined;
    const sending = { tenant, skill, session, input, busy, idempotencyKey: key, traceparent };
    return answer(reply, await tasks.sendBySkill(sending, waitOf(request, reply)));
  });

  app.post<{ Params: { name: string } }>(`${SESSION_PATH}/signals/:name`, async (request, reply) => {
    const signal = { name: parse(label, request.params.name, "the signal's name"), sender: request.sender };
    await tasks.send(sendingOf(request, parse(signalBody, request.body, "body").data, { kind: "signal", ...signal }));
    return reply.code(202).send(signal);
  });

  app.get<ByTask>("/v1/tasks/:id", async (request, reply) => {
    const { render } = await tasks.get(tasks.locate(request.tenant, request.params.id), waitOf(request, reply));
    return reply.type("application/json").send(await render());
  });

  app.post<ByTask>("/v1/tasks/:id/cancel", async (request, reply) =>
    answer(
      reply,
      await tasks.cancel(tasks.locate(request.tenant, request.params.id), waitOf(request, reply, CANCEL_WAIT_MS)),
    ),
  );
}
