/** Reading the parts of a request. */

import type { FastifyReply, FastifyRequest } from "fastify";
import { z } from "zod";
import { type Address, addressOf } from "../../libs/protocol/address.ts";
import { DormouseError } from "../../libs/protocol/errors.ts";
import { parse } from "../../libs/protocol/schema-issues.ts";
import { duration } from "../../libs/protocol/schemas.ts";
import type { Gateway } from "./gateway.ts";

export const SESSION_PATH = "/v1/agents/:agent/sessions/:session";
const MAX_WAIT_MS = 5 * 60_000;
/** Room for the JSON around an input. The input's own limit is checked once it is encoded. */
const ENVELOPE_BYTES = 64 * 1024;

export const maxBodyBytes = ({ config }: Gateway): number => config.limits.valueBytes + ENVELOPE_BYTES;

export function addressIn(request: FastifyRequest, { config }: Gateway): Address {
  const { agent, session } = request.params as { agent: string; session: string };
  return addressOf({ tenant: request.tenant, agent, sessionId: session }, config.limits);
}

const waitQuery = z.strictObject({ wait: duration.optional() });

export function waitIn(request: FastifyRequest, fallback = 0): number {
  return checkWait(parse(waitQuery, request.query, "query").wait ?? fallback);
}

export function checkWait(wait: number): number {
  if (wait <= MAX_WAIT_MS) return wait;
  throw new DormouseError("invalid_request", "wait is at most 5m: ask again for a task that takes longer");
}

export const cursorAfter = (id: string): string => Buffer.from(id).toString("base64url");
const idBefore = (cursor: string): string => Buffer.from(cursor, "base64url").toString();

export const pageQuery = z.strictObject({
  limit: z.coerce.number().int().min(1).max(1000).default(100),
  cursor: z
    .string()
    .refine((cursor) => cursorAfter(idBefore(cursor)) === cursor, "expected the next_cursor of a page")
    .transform(idBefore)
    .optional(),
});

/** The query's parser keeps an escape that it cannot decode, which would then be searched for as text. */
export function assertPercentEncoded({ url }: FastifyRequest): void {
  try {
    decodeURIComponent(url);
  } catch {
    throw new DormouseError("invalid_request", "the query is not percent-encoded UTF-8");
  }
}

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
