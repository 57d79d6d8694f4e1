import { type Agent, request as httpRequest, type IncomingMessage, type ServerResponse } from "node:http";
import type { Transform } from "node:stream";
import { pipeline } from "node:stream/promises";
import { DROPPED_HEADERS } from "./broker.ts";
import { portOf, socketHostOf } from "./hosts.ts";

type Header = [name: string, value: string];

/** What the proxy does to a request on its way out, and to the response on its way in. */
export interface Passage {
  request(headers: Header[]): Header[];
  /** May throw a `ProxyFailure`. A filter keeps the body's length. */
  response(status: number, headers: Header[]): { headers: Header[]; filters: Transform[] };
}

export const PLAIN_PASSAGE: Passage = {
  request: (headers) => headers,
  response: (_, headers) => ({ headers, filters: [] }),
};

/** Without the headers that describe the connection, or that `Connection` says do. */
function endToEndHeaders({ rawHeaders, headers }: IncomingMessage): Header[] {
  const named = new Set(headers.connection?.split(",").map((name) => name.trim().toLowerCase()));
  return rawHeaders.flatMap((name, index): Header[] =>
    index % 2 === 1 || DROPPED_HEADERS.has(name.toLowerCase()) || named.has(name.toLowerCase())
      ? []
      : [[name, rawHeaders[index + 1] as string]],
  );
}

function lengthHeader({ headers }: IncomingMessage): Header[] {
  const length = headers["content-length"];
  return length === undefined ? [] : [["Content-Length", length]];
}

/** Node would send the body of a GET unframed, and the host would read it as a request that nobody checked. */
const framingOf = (request: IncomingMessage): Header[] =>
  request.headers["transfer-encoding"] === undefined ? lengthHeader(request) : [["Transfer-Encoding", "chunked"]];

/** Streams the request to `url`, and the response back. */
export async function forward(
  request: IncomingMessage,
  response: ServerResponse,
  { url, agent, passage, signal }: { url: URL; agent: Agent; passage: Passage; signal: AbortSignal },
): Promise<void> {
  const outgoing = httpRequest({
    agent,
    protocol: url.protocol,
    host: socketHostOf(url),
    port: portOf(url),
    method: request.method,
    path: url.pathname + url.search,
    headers: [["Host", url.host], ...passage.request(endToEndHeaders(request)), ...framingOf(request)].flat(),
  });
  outgoing.on("timeout", () => outgoing.socket?.connecting && outgoing.destroy(new Error("connect ETIMEDOUT")));
  try {
    const incoming = await new Promise<IncomingMessage>((resolve, reject) => {
      outgoing.on("response", resolve).on("close", () => reject(new Error("the connection closed")));
      outgoing.on("error", (error) => {
        // The host may have closed it as idle. Clients try again when that happens to a connection of their own.
        if (outgoing.reusedSocket && !response.headersSent) response.destroy();
        reject(error);
      });
      request.pipe(outgoing);
    });
    const status = incoming.statusCode as number;
    if (status < 200) throw new Error(`it answered with the status ${status}`);
    const { headers, filters } = passage.response(status, endToEndHeaders(incoming));
    response.writeHead(status, [...headers, ...lengthHeader(incoming)].flat()).flushHeaders();
    await pipeline([incoming, ...filters, response], { signal });
  } finally {
    // This leaves the socket of a finished exchange with the agent.
    outgoing.destroy();
    request.unpipe().resume();
  }
}
