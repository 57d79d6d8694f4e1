import type { ProblemBody } from "../protocol/api.ts";
import { type Duration, toMilliseconds } from "../protocol/duration.ts";
import { Attempt } from "./attempt.ts";
import { Backoff } from "./backoff.ts";
import { RequestError } from "./errors.ts";
import { assertHeaderText } from "./idempotency-key.ts";
import { bodyFor, type FileContent, type UploadBody } from "./upload-body.ts";

export interface ClientOptions {
  /** A gateway, as in `http://127.0.0.1:7070`. */
  url: string;
  apiKey: string;
  fetch?: typeof fetch;
  /** How long to go on retrying after a failure. Default: 1 minute. 0 never retries. */
  retryFor?: Duration;
  /** How long the server may be silent before the connection counts as broken. Default: 40 seconds. */
  timeout?: Duration;
}

export interface CallOptions {
  signal?: AbortSignal;
}

export interface Call extends CallOptions {
  method?: "POST" | "PUT" | "DELETE";
  query?: Record<string, string | number | boolean | undefined>;
  headers?: Record<string, string>;
  /** JSON. */
  body?: string;
  /** A body that is not JSON, and how long it may take to send. */
  content?: FileContent;
  sendingMs?: number;
  idempotencyKey?: string;
  /** How long the server may hold the request open. */
  waitMs?: number;
}

/** A long wait is a series of these: proxies commonly cut a request that is silent for a minute. */
export const WAIT_MS = 30_000;

/** Over two of the keep-alive comments that an event stream carries every 15 seconds. */
const DEFAULT_TIMEOUT = "40s";

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function retryAfterMsOf({ headers }: Response): number | undefined {
  const text = headers.get("retry-after") ?? "";
  const ms = /^\d+$/.test(text) ? Number(text) * 1000 : Date.parse(text) - Date.now();
  return ms > 0 ? ms : undefined;
}

/** Sends requests to one gateway, and retries those that fail for a passing reason. */
export class Transport {
  readonly #url: string;
  readonly #authorization: string;
  readonly #fetch: typeof fetch;
  readonly #retryForMs: number;
  readonly #timeoutMs: number;

  constructor({ url, apiKey, fetch: send, retryFor = "1m", timeout = DEFAULT_TIMEOUT }: ClientOptions) {
    if (!/^https?:\/\/[^/?#@\s]+(\/[^?#]*)?$/i.test(url) || !URL.canParse(url))
      throw new RequestError(
        "invalid_request",
        "the URL must look like http://127.0.0.1:7070, with no password or query",
      );
    assertHeaderText("the API key", apiKey);
    this.#url = url.replace(/\/$/, "");
    this.#authorization = `Bearer ${apiKey}`;
    // A browser's fetch refuses to run as another object's method.
    this.#fetch = (input, init) => (send ?? fetch)(input, init);
    this.#retryForMs = toMilliseconds(retryFor);
    this.#timeoutMs = toMilliseconds(timeout);
  }

  newBackoff({ signal }: CallOptions): Backoff {
    return new Backoff(this.#retryForMs, signal);
  }

  newAttempt({ signal, waitMs = 0, sendingMs = 0 }: Call): Attempt {
    return new Attempt(this.#url, this.#timeoutMs + waitMs + sendingMs, signal);
  }

  async request<Body>(path: string, call: Call): Promise<Body> {
    const backoff = this.newBackoff(call);
    for (;;) {
      const upload = call.content === undefined ? undefined : bodyFor(call.content);
      const attempt = this.newAttempt(call);
      try {
        const response = await this.open(attempt, path, call, upload);
        if (response.status === 204) return undefined as Body;
        const body = parseJson(await attempt.wait(response.text()));
        if (body === undefined) throw this.unexpected(response);
        return body as Body;
      } catch (error) {
        if (upload) {
          // It may still be sending.
          attempt.close();
          upload.close();
          if (upload.failure || !upload.repeatable) throw call.signal?.reason ?? upload.failure ?? error;
        }
        await backoff.after(error);
      } finally {
        attempt.release();
      }
    }
  }

  /** Sends the request once. Gives a successful response whose body is yet to be read. */
  async open(attempt: Attempt, path: string, call: Call, upload?: UploadBody): Promise<Response> {
    const { method, query, body, idempotencyKey, waitMs } = call;
    const url = new URL(this.#url + path);
    for (const [name, value] of Object.entries(query ?? {}))
      if (value !== undefined) url.searchParams.set(name, String(value));
    if (waitMs) url.searchParams.set("wait", `${Math.ceil(waitMs)}ms`);
    const headers = {
      ...call.headers,
      authorization: this.#authorization,
      ...(body && { "content-type": "application/json" }),
      ...(idempotencyKey && { "idempotency-key": idempotencyKey }),
    };
    // Following a redirect could turn a POST into a GET.
    const init = { method, headers, body, signal: attempt.signal, redirect: "manual", ...upload?.init } as const;
    const response = await attempt.wait(this.#fetch(url.href, init));
    if (response.ok) return response;
    const problem = parseJson(await attempt.wait(response.text())) as Partial<ProblemBody> | undefined;
    if (!problem?.code || !problem.detail) throw this.unexpected(response);
    throw new RequestError(problem.code, problem.detail, {
      status: response.status,
      retryAfterMs: retryAfterMsOf(response),
    });
  }

  unexpected(response: Response): RequestError {
    const { status } = response;
    const message = `${this.#url} answered ${status}, but not as a Dormouse gateway does`;
    return new RequestError("unexpected_response", message, { status, retryAfterMs: retryAfterMsOf(response) });
  }
}
