import { createParser } from "eventsource-parser";
import type { SessionEvent } from "../protocol/api.ts";
import { RequestError } from "./errors.ts";
import type { CallOptions, Transport } from "./transport.ts";

export interface EventOptions extends CallOptions {
  /** An event's id. Default: from the session's first event. */
  after?: number;
}

/** One connection: for each chunk that arrives, the events that it completes. */
async function* connect(
  transport: Transport,
  path: string,
  { after, signal }: EventOptions,
): AsyncGenerator<SessionEvent[]> {
  const attempt = transport.newAttempt({ signal });
  try {
    const response = await transport.open(attempt, path, { query: { after } });
    if (!response.body || !response.headers.get("content-type")?.startsWith("text/event-stream"))
      throw transport.unexpected(response);
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    const events: SessionEvent[] = [];
    const parser = createParser({ onEvent: ({ data }) => events.push(JSON.parse(data)) });
    for (;;) {
      const { done, value } = await attempt.wait(reader.read());
      if (done) throw new RequestError("unreachable", "the gateway closed the event stream");
      parser.feed(value);
      yield events.splice(0);
    }
  } finally {
    attempt.close();
  }
}

/** Every event once and in order, over as many connections as that takes. */
export async function* followEvents(
  transport: Transport,
  path: string,
  { after, signal }: EventOptions,
): AsyncGenerator<SessionEvent, void> {
  const backoff = transport.newBackoff({ signal });
  let lastId = after;
  for (;;) {
    try {
      for await (const events of connect(transport, path, { after: lastId, signal })) {
        backoff.reset();
        for (const event of events) {
          signal?.throwIfAborted();
          lastId = event.id;
          yield event;
        }
      }
    } catch (error) {
      await backoff.after(error);
    }
  }
}
