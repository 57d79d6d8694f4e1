import { once } from "node:events";
import type { FastifyInstance } from "fastify";
import { z } from "zod";
import { parse } from "../../../libs/protocol/schema-issues.ts";
import { assertFollowable, eventsAfter } from "../events.ts";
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
  const { store, log } = gateway;

  app.get(`${SESSION_PATH}/events`, { exposeHeadRoute: false }, async (request, reply) => {
    const address = addressIn(request, gateway);
    // A browser reconnects to the same URL, so its header must win.
    const header = request.headers["last-event-id"];
    const after = header ? parse(eventId, header, "Last-Event-ID") : parse(eventsQuery, request.query, "query").after;
    await assertFollowable(gateway, address, after);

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
      for await (const event of eventsAfter(gateway, address, after, signal)) {
        const text = `id: ${event.head.id}\nevent: ${event.head.type}\ndata: ${await renderEvent(store, address, event)}\n\n`;
        if (!response.write(text)) await once(response, "drain", { signal });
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
