import { once } from "node:events";
import type { FastifyInstance } from "fastify";
import { z } from "zod";
import { agentPathOf } from "../../../libs/protocol/address.ts";
import { DormouseError } from "../../../libs/protocol/errors.ts";
import { parse } from "../../../libs/protocol/schema-issues.ts";
import { eventOf } from "../../../libs/session/public.ts";
import { follow } from "../follow.ts";
import type { Gateway } from "../gateway.ts";
import { renderEvent } from "../render.ts";
import { addressIn, SESSION_PATH, whileWanted } from "../requests.ts";

const KEEP_ALIVE_MS = 15_000;

const eventId = z
  .string()
  .regex(/^\d{1,13}$/, "expected the id of an event")
  .transform(Number);
const eventsQuery = z.strictObject({ after: eventId.default(0) });

export function eventRoutes(app: FastifyInstance, gateway: Gateway): void {
  const { store, agents, log } = gateway;

  app.get(`${SESSION_PATH}/events`, { exposeHeadRoute: false }, async (request, reply) => {
    const address = addressIn(request, gateway);
    // A browser reconnects to the same URL, so its header must win.
    const header = request.headers["last-event-id"];
    const after = header ? parse(eventId, header, "Last-Event-ID") : parse(eventsQuery, request.query, "query").after;
    await agents.get(agentPathOf(address));
    if (after > 0 && after > (await store.read({ address, after: Number.MAX_SAFE_INTEGER })).head) {
      throw new DormouseError("invalid_request", `the session has had no event ${after}`);
    }

    const signal = whileWanted(reply, gateway);
    const response = reply.hijack().raw;
    response.writeHead(200, {
      "content-type": "text/event-stream",
      "cache-control": "no-store",
      "x-accel-buffering": "no",
    });
    response.write("retry: 500\n\n");
    const keepAlive = setInterval(() => response.writableNeedDrain || response.write(":\n\n"), KEEP_ALIVE_MS);
    try {
      for await (const entry of follow(gateway, address, after, signal)) {
        for (const [index, record] of entry.records.entries()) {
          const position = entry.after + index + 1;
          const event = position > after && eventOf(address, position, entry.at, record);
          // A slow reader holds up only this loop: what it has not read stays in the journal.
          if (event && !response.write(await renderEvent(store, address, event)))
            await once(response, "drain", { signal });
        }
      }
    } catch (err) {
      if (!signal.aborted) log.warn({ err }, "an event stream broke off");
    } finally {
      clearInterval(keepAlive);
      if (response.writableNeedDrain) response.destroy();
      else response.end();
    }
  });
}
