/** Reading the parts of a request. */

import type { FastifyReply, FastifyRequest } from "fastify";
import { z } from "zod";
import { type Address, addressOf } from "../../libs/protocol/address.ts";
import { toMilliseconds } from "../../libs/protocol/duration.ts";
import { DormouseError } from "../../libs/protocol/errors.ts";
import { parse } from "../../libs/protocol/schema-issues.ts";
import type { Gateway } from "./gateway.ts";

export const SESSION_PATH = "/v1/agents/:agent/sessions/:session";
const MAX_WAIT_MS = 5 * 60_000;

export function addressIn(request: FastifyRequest, { config }: Gateway): Address {
  const { agent, session } = request.params as { agent: string; session: string };
  return addressOf({ tenant: request.tenant, agent, sessionId: session }, config.limits);
}

const waitQuery = z.strictObject({ wait: z.string().optional() });

export function waitIn(request: FastifyRequest, fallback = 0): number {
  const { wait } = parse(waitQuery, request.query, "query");
  const milliseconds = wait === undefined ? fallback : toMilliseconds(wait);
  if (milliseconds <= MAX_WAIT_MS) return milliseconds;
  throw new DormouseError("invalid_request", "wait is at most 5m: ask again for a task that takes longer");
}

export const pageQuery = z.strictObject({
  limit: z.coerce.number().int().min(1).max(1000).default(100),
  cursor: z
    .base64url()
    .transform((cursor) => Buffer.from(cursor, "base64url").toString())
    .optional(),
});

export const cursorAfter = (id: string): string => Buffer.from(id).toString("base64url");

/** Aborted when the caller hangs up, the gateway stops or the time is over. */
export function whileWanted(reply: FastifyReply, { stopping }: Gateway, milliseconds?: number): AbortSignal {
  const controller = new AbortController();
  const abort = (): void => {
    clearTimeout(timer);
    stopping.removeEventListener("abort", abort);
    controller.abort();
  };
  const timer = milliseconds === undefined ? undefined : setTimeout(abort, milliseconds);
  stopping.addEventListener("abort", abort);
  reply.raw.once("close", abort);
  if (stopping.aborted || reply.raw.destroyed) abort();
  return controller.signal;
}
