import type { ServerResponse } from "node:http";
import { finished } from "node:stream/promises";
import { errorOf } from "../http/exchange.ts";

/** The proxy answers the request itself, with this status. */
export class ProxyFailure extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** The text is both the reason phrase, which pip and npm show, and the body, which curl and git show. */
function answerTo(error: unknown): { status: number; reason: string; headers: Record<string, string>; body: string } {
  const { status, message } =
    error instanceof ProxyFailure
      ? error
      : { status: 502, message: `The proxy could not reach the host: ${errorOf(error).message}` };
  const reason = message.replace(/[^ -~]/g, "?");
  const body = `${reason}\n`;
  return { status, reason, headers: { "content-type": "text/plain", "content-length": String(body.length) }, body };
}

export async function sendFailure(response: ServerResponse, error: unknown, signal: AbortSignal): Promise<void> {
  // Only a broken connection tells the client that a response is not whole.
  if (response.headersSent) return void response.destroy();
  const { status, reason, headers, body } = answerTo(error);
  await finished(response.writeHead(status, reason, headers).end(body), { signal, cleanup: true });
}

/** For a connection that Node's HTTP server does not hold. */
export function rawFailure(error: unknown): string {
  const { status, reason, headers, body } = answerTo(error);
  const lines = Object.entries({ ...headers, connection: "close" }).map(([name, value]) => `${name}: ${value}`);
  return [`HTTP/1.1 ${status} ${reason}`, ...lines, "", body].join("\r\n");
}
