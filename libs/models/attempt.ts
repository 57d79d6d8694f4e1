import { type Dispatcher, errors } from "undici";
import { Exchange } from "../http/exchange.ts";
import type { ModelSettings } from "../platform/config-models.ts";
import type { Usage } from "../protocol/models.ts";
import type { ResponsePart } from "../protocol/records.ts";
import type { Target } from "./catalogue.ts";
import { EventSplitter } from "./event-splitter.ts";
import { type Failure, type Head, headerOf, ModelError } from "./failures.ts";
import { Meter } from "./meter.ts";
import type { Key } from "./provider.ts";
import type { ModelRequest } from "./request.ts";

export type ModelPart = ResponsePart & { usage?: Usage };

export interface Connections {
  dispatcher: Dispatcher;
  settings: ModelSettings;
  limits: { valueBytes: number };
}

interface Plan {
  request: ModelRequest;
  target: Target;
  key: Key;
  /** Ask for the stream's usage, and keep the answer from the agent, which does not expect it. */
  askForUsage: boolean;
}

const RETURNED_HEADERS = new Set([
  "content-type",
  "openai-processing-ms",
  "request-id",
  "retry-after",
  "retry-after-ms",
  "x-request-id",
  "x-should-retry",
]);
const HAS_ERROR = /"error"\s*:\s*[{"]|"type"\s*:\s*"error"/;
const TIMED_OUT = "UND_ERR_BODY_TIMEOUT";

/**
 * One request to a provider. A stream is passed on event by event, and any other body once it is whole: the agent can
 * use no less, and until it has been given something the call can be tried again.
 */
export class Attempt {
  /** A failure, of which the agent has seen nothing; or nothing, once it has had its last part or has left. */
  readonly outcome: Promise<Failure | undefined>;
  #resolve!: (failure?: Failure) => void;
  readonly #plan: Plan;
  readonly #settings: ModelSettings;
  readonly #onPart: (part: ModelPart) => void;
  readonly #exchange: Exchange;
  readonly #meter: Meter;
  #timer: NodeJS.Timeout | undefined;
  #head: Head | undefined;
  /** Set if the response is a stream. */
  #events: EventSplitter | undefined;
  /** What is not passed on yet, as Latin-1. */
  #text = "";
  #hasData = false;
  #passedOn = false;

  constructor({ dispatcher, settings, limits }: Connections, plan: Plan, onPart: (part: ModelPart) => void) {
    const { request, target, key, askForUsage } = plan;
    this.outcome = new Promise((resolve) => (this.#resolve = resolve));
    this.#plan = plan;
    this.#settings = settings;
    this.#onPart = onPart;
    this.#meter = new Meter(target.name, request.estimatedTokens);
    this.#exchange = new Exchange("POST", limits.valueBytes, (part) => this.#receive(part));
    const body = request.bodyFor(target.model, askForUsage);
    this.#limitSilence(request.streamed ? "firstByteTimeout" : "unstreamedTimeout");
    dispatcher.dispatch({ ...target.provider.addressOf(request, key), method: "POST", body }, this.#exchange);
  }

  get usage(): Usage {
    const free = this.#plan.request.route.free || this.#refused;
    return free ? { model: this.#plan.target.name, input: 0, output: 0 } : this.#meter.usage;
  }

  abort(): void {
    this.#exchange.abort();
    this.#end();
  }

  get #refused(): boolean {
    return !!this.#head && this.#head.status >= 300;
  }

  #limitSilence(setting: "firstByteTimeout" | "unstreamedTimeout" | "idleTimeout"): void {
    const ms = this.#settings[`${setting}Ms`];
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      const message = `${this.#plan.target.name} was silent for longer than models.${setting} (${ms} ms)`;
      this.#exchange.fail(new errors.BodyTimeoutError(message));
    }, ms);
  }

  #receive({ head, data, done, error }: ResponsePart): void {
    if (head) this.#receiveHead(head);
    if (data) this.#receiveData(Buffer.from(data.buffer, data.byteOffset, data.length).toString("latin1"));
    if (!done) {
      if (this.#events && this.#text) this.#onPart(this.#takePart());
      return;
    }
    if (this.#refused) this.#end(this.#refusal());
    // Asking again for what is too large would only cost as much again.
    else if (error && !this.#passedOn && error.code !== "limit_exceeded") this.#end(this.#breakdown(error));
    else this.#finish(error);
  }

  #receiveHead({ status, statusText, headers }: Head): void {
    const { request, target } = this.#plan;
    const { redact } = target.provider;
    const kept = headers.filter(([name]) => RETURNED_HEADERS.has(name));
    this.#head = {
      status,
      statusText: redact(statusText),
      headers: kept.map(([name, value]) => [name, redact(value)]),
    };
    const type = headerOf(headers, "content-type") ?? "";
    const streamed = type.includes("event-stream") || (request.streamed && !type.includes("json"));
    if (streamed && !this.#refused) this.#events = new EventSplitter();
  }

  #receiveData(text: string): void {
    if (this.#hasData) this.#timer?.refresh();
    else this.#limitSilence("idleTimeout");
    this.#hasData = true;
    if (this.#events) for (const event of this.#events.push(text)) this.#receiveEvent(event);
    else this.#text += text;
  }

  #receiveEvent(event: string): void {
    const onlyUsage = this.#meter.readEvent(event);
    if (!(onlyUsage && this.#plan.askForUsage)) this.#text += this.#withoutKeys(event);
  }

  /** Some providers report an error under the status 200. */
  #withoutKeys(text: string): string {
    return HAS_ERROR.test(text) ? this.#plan.target.provider.redact(text) : text;
  }

  #takePart(): ModelPart {
    const part = {
      ...(!this.#passedOn && { head: this.#head }),
      ...(this.#text && { data: Buffer.from(this.#text, "latin1") }),
    };
    this.#passedOn = true;
    this.#text = "";
    return part;
  }

  #finish(error: ResponsePart["error"]): void {
    if (this.#events) {
      if (!error) this.#receiveEvent(this.#events.rest);
    } else {
      this.#meter.readBody(this.#text);
      this.#text = error ? "" : this.#withoutKeys(this.#text);
    }
    this.#end();
    const part = error && !this.#passedOn ? {} : this.#takePart();
    this.#onPart({ ...part, ...(error && { error }), done: true, usage: this.usage });
  }

  #refusal(): Failure {
    const { request, target } = this.#plan;
    const head = this.#head as Head;
    if (head.status >= 400) return { head, data: Buffer.from(target.provider.redact(this.#text), "latin1") };
    const message = `${target.name} answered with a redirect (${head.status}), which a key never follows: correct its provider's base URL`;
    return new ModelError(404, "provider_moved", message).toFailure(request.route.protocol);
  }

  #breakdown({ code, message }: NonNullable<ResponsePart["error"]>): Failure {
    const { request, target } = this.#plan;
    // A connection's own message would tell the agent the provider's address.
    const error =
      code === TIMED_OUT
        ? new ModelError(504, "provider_timeout", message)
        : new ModelError(
            502,
            "provider_unreachable",
            `The connection to the provider of ${target.name} failed (${code})`,
          );
    return error.toFailure(request.route.protocol);
  }

  #end(failure?: Failure): void {
    clearTimeout(this.#timer);
    this.#resolve(failure);
  }
}
