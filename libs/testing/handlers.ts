import { AsyncLocalStorage } from "node:async_hooks";
import { DROPPED_HEADERS } from "../egress/broker.ts";
import { Forbidden, RuledExchange } from "../egress/forbidden.ts";
import { refuseUrl } from "../egress/rules.ts";
import { messageOf } from "../protocol/errors.ts";
import type { HttpRequest } from "../protocol/guest.ts";
import { DEFAULT_LIMITS } from "../protocol/limits.ts";
import { isModelCall } from "../protocol/models.ts";
import type { ResponsePart } from "../protocol/records.ts";
import { digestOf } from "../protocol/task-key.ts";
import type { ExecHandler } from "./command.ts";
import type { MemorySession } from "./memory-session.ts";
import type { FetchCommand } from "./memory-turn.ts";
import type { VirtualTime } from "./virtual-time.ts";

/** Each chunk of the body reaches the agent by itself. What it throws reaches the agent as a failed connection. */
export type Handler = (request: Request) => Response | Promise<Response>;

export interface HandlerOptions {
  /** Answers the requests that the agent's `egress` allows. */
  fetch?: Handler;
  /** Answers in place of the model gateway. */
  model?: Handler;
  /** Stands in for each command and background process. */
  exec?: ExecHandler;
}

type OnPart = (part: ResponsePart) => void;

/** Aborted once its request is over, however it ended. */
const currentRequest = new AsyncLocalStorage<AbortController | undefined>();

/** Answers an agent's requests from the test's handlers, and never from the network. */
export class Handlers {
  readonly #options: HandlerOptions;
  readonly #time: VirtualTime;

  constructor(options: HandlerOptions, time: VirtualTime) {
    this.#options = options;
    this.#time = time;
  }

  get exec(): ExecHandler | undefined {
    return this.#options.exec;
  }

  /** The handler counts as working until `control` is aborted. Without one, the clock never waits for it. */
  watch<Result>(control: AbortController | undefined, handler: () => Result): Result {
    if (control) {
      this.#time.setWorking(control, true);
      control.signal.addEventListener("abort", () => this.#time.setWorking(control, false));
    }
    return currentRequest.run(control, handler);
  }

  /** A handler that sleeps is not working, so time may pass. */
  sleep(milliseconds: number): Promise<void> {
    const time = this.#time;
    const request = currentRequest.getStore();
    if (request) time.setWorking(request, false);
    return new Promise((resolve) =>
      time.at(time.now + milliseconds, () => {
        if (request && !request.signal.aborted) time.setWorking(request, true);
        resolve();
      }),
    );
  }

  fetch({ address, agent }: MemorySession, { key, effect, request, keyed }: FetchCommand, onPart: OnPart): () => void {
    const time = this.#time;
    const control = new AbortController();
    const stop = (): void => control.abort();
    const pass: OnPart = (part) => {
      if (control.signal.aborted) return;
      time.at(time.now, () => onPart(part));
      if (part.done) stop();
    };

    const kind = isModelCall(request.url) ? "model" : "fetch";
    const refusal = kind === "fetch" && refuseUrl(agent.egress, new URL(request.url));
    if (refusal) {
      new RuledExchange(request.method, DEFAULT_LIMITS.valueBytes, pass).fail(new Forbidden(refusal));
      return stop;
    }
    const headers = request.headers.filter(([name]) => !DROPPED_HEADERS.has(name));
    if (keyed) headers.push(["idempotency-key", digestOf(`${address} ${key} ${effect}`)]);
    this.watch(control, async () => {
      const sent = agent.injector.headersFor(new URL(request.url), headers);
      await this.#answer(kind, { ...request, headers: sent }, control.signal, pass);
    }).catch((error) => {
      const code = error?.code ?? error?.cause?.code;
      pass({
        done: true,
        error: { code: typeof code === "string" ? code : "ECONNRESET", message: messageOf(error) },
      });
    });
    return stop;
  }

  async #answer(kind: "fetch" | "model", request: HttpRequest, signal: AbortSignal, pass: OnPart): Promise<void> {
    const { method, url, headers, body } = request;
    const handler = this.#options[kind];
    if (!handler) throw new Error(`nothing answers ${method} ${url}: give testAgent a \`${kind}\` handler`);
    const sent = new Request(url, { method, headers, body: body && Buffer.from(body), signal });
    // Keeps it from being collected, after which its own signal would never be aborted.
    signal.addEventListener("abort", () => sent);
    const response = await handler(sent);
    if (!(response instanceof Response))
      throw new Error(`the \`${kind}\` handler gave no Response to ${method} ${url}`);
    pass({ head: { status: response.status, statusText: response.statusText, headers: headersOf(response) } });
    const sink = new WritableStream<Uint8Array>({ write: (chunk) => pass({ data: Buffer.from(chunk) }) });
    await response.body?.pipeTo(sink, { signal });
    pass({ done: true });
  }
}

/** The body of a response that a handler has fetched is decoded already. */
function headersOf({ headers }: Response): [string, string][] {
  const isStale = (name: string): boolean =>
    headers.has("content-encoding") && /^content-(encoding|length)$/.test(name);
  return [...headers].filter(([name]) => !isStale(name));
}
