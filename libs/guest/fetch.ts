import type { HttpRequest } from "../protocol/guest.ts";
import { OUTCOME_UNKNOWN, type ResponsePart } from "../protocol/records.ts";
import { OutcomeUnknownError } from "../sdk/outcome-unknown.ts";
import { currentStrand } from "./current.ts";
import { LimitError } from "./errors.ts";
import { real } from "./real.ts";
import { type Call, callOf, checkSize, hashOf, urlOf } from "./request.ts";
import type { Strand } from "./strand.ts";
import { isTelemetry, sendTelemetry } from "./telemetry.ts";

const MAX_REDIRECTS = 20;
const REDIRECTS = new Set([301, 302, 303, 307, 308]);
const BODILESS = new Set([204, 205, 304]);
const CREDENTIALS = /^(?:authorization|proxy-authorization|cookie)$/;

const writes = (method: string): boolean => method !== "GET" && method !== "HEAD";

/** `fetch` as an effect. Each redirect is a request of its own, so it is checked and journaled like any other. */
export async function journaledFetch(input: string | URL | Request, init?: RequestInit): Promise<Response> {
  const strand = currentStrand();
  // Failing instead would make a leftover retry loop spin.
  if (!strand || strand.timeline.closed) return new Promise(() => {});
  if (/^(?:data|blob):/i.test(input instanceof Request ? input.url : String(input))) return real.fetch(input, init);
  const call = callOf(input, init);
  if (isTelemetry(strand, call.url)) return describe(sendTelemetry(strand, call), call.url, false);
  const response = follow(strand, call);
  try {
    return await (writes(call.method) ? strand.exchanges.protect(response) : response);
  } catch (error) {
    // It was made as a part arrived, where the stack has none of the agent's frames.
    if (error instanceof Error && error !== call.signal?.reason) Error.captureStackTrace(error);
    throw error;
  }
}

async function follow(strand: Strand, call: Call): Promise<Response> {
  let request = call.request instanceof Promise ? await call.request : call.request;
  for (let redirects = 0; ; redirects++) {
    const response = await exchange(strand, request, call.signal);
    const location = REDIRECTS.has(response.status) && call.redirect !== "manual" && response.headers.get("location");
    if (!location) return describe(response, request.url, redirects > 0);
    await response.body?.cancel();
    if (call.redirect === "error") throw failure("unexpected redirect");
    if (redirects === MAX_REDIRECTS) throw failure("redirect count exceeded");
    request = redirected(request, response.status, urlOf(location, request.url));
  }
}

function describe(response: Response, url: string, wasRedirected: boolean): Response {
  const clone = (): Response => describe(Response.prototype.clone.call(response), url, wasRedirected);
  return Object.defineProperties(response, {
    type: { value: "basic" },
    url: { value: url },
    redirected: { value: wasRedirected },
    clone: { value: clone, writable: true },
  });
}

function redirected(request: HttpRequest, status: number, url: string): HttpRequest {
  const becomesGet = status === 303 ? request.method !== "HEAD" : status < 303 && request.method === "POST";
  const leavesOrigin = new URL(url).origin !== new URL(request.url).origin;
  const headers = request.headers.filter(
    ([name]) => !(becomesGet && name.startsWith("content-")) && !(leavesOrigin && CREDENTIALS.test(name)),
  );
  return becomesGet ? { method: "GET", url, headers } : { ...request, url, headers };
}

function exchange(strand: Strand, request: HttpRequest, signal: Call["signal"]): Promise<Response> {
  signal?.throwIfAborted();
  checkSize(request, strand.timeline.limits);
  return new Promise((resolve, reject) => {
    let body: ReadableStreamDefaultController<Uint8Array> | undefined;
    const breakOff = (reason: unknown): void => {
      abort();
      signal?.removeEventListener("abort", onAbort);
      if (body) body.error(reason);
      else reject(reason);
    };
    const onAbort = (): void => breakOff(signal?.reason);

    const open = ({ head, data, done }: ResponsePart): void => {
      if (!head || head.status < 200 || head.status > 599) throw failure(`the status ${head?.status} is not valid`);
      const start = (controller: typeof body): void => {
        body = controller;
      };
      if (BODILESS.has(head.status) || request.method === "HEAD") resolve(new Response(null, head));
      else if (done) resolve(new Response((data as Uint8Array<ArrayBuffer> | undefined) ?? new Uint8Array(), head));
      else resolve(new Response(new ReadableStream({ start, cancel: () => abort() }), head));
    };

    const outgoing = { request, hash: hashOf(request), writes: writes(request.method) };
    const abort = strand.exchanges.start(strand, outgoing, (part) => {
      try {
        if (part.head) open(part.error ? { ...part, done: undefined } : part);
        if (part.data) body?.enqueue(new Uint8Array(part.data));
        if (part.error) throw errorOf(part.error, body !== undefined);
        if (!part.done) return;
        body?.close();
        signal?.removeEventListener("abort", onAbort);
      } catch (error) {
        breakOff(error);
      }
    });
    signal?.addEventListener("abort", onAbort);
  });
}

/** Shaped as Node's own `fetch` shapes them, since libraries look at the cause's code. */
const failure = (message: string, code?: string, title = "fetch failed"): TypeError =>
  new TypeError(title, { cause: Object.assign(new Error(message), { code }) });

function errorOf({ code, message }: NonNullable<ResponsePart["error"]>, inBody: boolean): Error {
  if (code === OUTCOME_UNKNOWN) return new OutcomeUnknownError(message);
  if (code === "limit_exceeded") return new LimitError(message);
  return failure(message, code, inBody ? "terminated" : undefined);
}
