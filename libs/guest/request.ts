import { createHash } from "node:crypto";
import { type HttpRequest, MAX_URL_LENGTH } from "../protocol/guest.ts";
import { type Limits, overLimit } from "../protocol/limits.ts";
import { LimitError } from "./errors.ts";

const MAX_HEADER_CHARACTERS = 64 * 1024;
/** As Node's `fetch` sends. Some APIs refuse a request that has no user agent. */
const DEFAULT_HEADERS = Object.entries({ accept: "*/*", "user-agent": "node" });
const PLAIN_METHOD = /^(?:GET|HEAD|POST|PUT|PATCH|DELETE)$/;

export interface Call {
  /** A promise when the body has to be read first. */
  request: HttpRequest | Promise<HttpRequest>;
  method: string;
  url: string;
  signal: AbortSignal | null | undefined;
  redirect: RequestInit["redirect"];
}

const withDefaults = (headers: Headers): HttpRequest["headers"] => [
  ...headers,
  ...DEFAULT_HEADERS.filter(([name]) => !headers.has(name)),
];

/** Reads the arguments of `fetch`. */
export function callOf(input: string | URL | Request, init: RequestInit = {}): Call {
  const { method = "GET", body, signal, redirect } = init ?? {};
  const plainBody = body == null || (typeof body === "string" && method !== "GET" && method !== "HEAD");
  // Building a Request and reading its body back costs more than all the rest of an effect.
  if (!(input instanceof Request) && plainBody && PLAIN_METHOD.test(method)) {
    const headers = new Headers(init?.headers);
    if (body != null && !headers.has("content-type")) headers.set("content-type", "text/plain;charset=UTF-8");
    const request = {
      method,
      url: urlOf(input),
      headers: withDefaults(headers),
      body: body == null ? undefined : Buffer.from(body),
    };
    return { request, method, url: request.url, signal, redirect };
  }
  const full = new Request(input, init);
  const head = { method: full.method, url: urlOf(full.url), headers: withDefaults(full.headers) };
  const request = full.body ? full.arrayBuffer().then((bytes) => ({ ...head, body: new Uint8Array(bytes) })) : head;
  // A Request's own signal stops following its source once the Request is collected.
  const source = signal ?? (input instanceof Request ? input.signal : undefined);
  return { request, method: full.method, url: head.url, signal: source, redirect: full.redirect };
}

export function urlOf(input: string | URL, base?: string): string {
  const url = new URL(input, base);
  if (url.username || url.password) throw new TypeError("a request's URL cannot include credentials");
  url.hash = "";
  return url.href;
}

export function checkSize({ url, headers, body }: HttpRequest, limits: Limits): void {
  if (url.length > MAX_URL_LENGTH) throw new LimitError(`a request's URL is longer than ${MAX_URL_LENGTH} characters`);
  if (headers.join().length > MAX_HEADER_CHARACTERS) {
    throw new LimitError(`a request's headers are longer than ${MAX_HEADER_CHARACTERS} characters`);
  }
  if (body && body.length > limits.valueBytes) {
    throw new LimitError(overLimit(`a request's body (${body.length} bytes)`, "valueBytes", limits.valueBytes));
  }
}

/** What a replay matches a request by. Headers are left out: they carry retry counts, dates and trace ids. */
export function hashOf({ method, url, headers, body }: HttpRequest): string {
  const hash = createHash("sha256").update(`${method} ${url}\n`);
  const type = headers.find(([name]) => name === "content-type")?.[1] ?? "";
  const boundary = /^multipart\/.*boundary="?([^";]+)/i.exec(type)?.[1];
  if (body) hash.update(boundary ? Buffer.from(body).toString("latin1").replaceAll(boundary, "") : body);
  return hash.digest("base64url").slice(0, 22);
}
