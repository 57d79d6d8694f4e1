import { RequestError } from "./errors.ts";
import type { Call, Transport } from "./transport.ts";

/** Gives the response, then its bytes. After a break it asks for the rest, if the response names what it is of. */
async function* partsOf(transport: Transport, path: string, call: Call): AsyncGenerator<Response | Uint8Array> {
  const backoff = transport.newBackoff(call);
  let first: Response | undefined;
  let received = 0;
  for (;;) {
    const attempt = transport.newAttempt(call);
    const etag = first?.headers.get("etag");
    try {
      const headers = etag ? { range: `bytes=${received}-`, "if-range": etag } : undefined;
      const response = await transport.open(attempt, path, { ...call, headers });
      if (first && response.status !== 206)
        throw new RequestError("changed", "the file changed while it was being read");
      if (!first) yield response;
      first ??= response;
      const reader = (response.body as ReadableStream<Uint8Array>).getReader();
      for (let part = await attempt.wait(reader.read()); !part.done; part = await attempt.wait(reader.read())) {
        received += part.value.length;
        backoff.reset();
        yield part.value;
      }
      return;
    } catch (error) {
      if (first && !first.headers.has("etag")) throw call.signal?.reason ?? error;
      await backoff.after(error);
    } finally {
      attempt.close();
    }
  }
}

/** A response whose body is read at the caller's pace, and outlasts broken connections. */
export async function download(transport: Transport, path: string, call: Call): Promise<Response> {
  const parts = partsOf(transport, path, call);
  const { headers } = (await parts.next()).value as Response;
  const body = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const { done, value } = await parts.next();
      if (done) controller.close();
      else controller.enqueue(value as Uint8Array);
    },
    cancel: () => void parts.return(undefined),
  });
  return new Response(body, { headers });
}
