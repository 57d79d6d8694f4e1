import { messageOf } from "../protocol/errors.ts";
import type { HttpRequest } from "../protocol/guest.ts";
import { badRequest, headerOf, ModelError, quoted } from "./failures.ts";
import { outline, type Span } from "./json-outline.ts";
import { tokensIn } from "./meter.ts";
import { ROUTES, type Route } from "./routes.ts";

const FORWARDED_HEADERS = { openai: ["openai-beta"], anthropic: ["anthropic-version", "anthropic-beta"] };
/** An image costs about as many tokens as this much text, however long its base64 is. */
const FILE_AS_TEXT_BYTES = 6000;
const FILE_START = /^(?:data:[\w/.+-]+;base64,)?[A-Za-z0-9+/]{100}/;

/** An agent's model call, read just far enough to route it. Throws a ModelError if it cannot be served. */
export class ModelRequest {
  readonly route: Route;
  readonly model: string;
  readonly streamed: boolean;
  /** A stream that will not count its tokens unless we ask. */
  readonly lacksUsage: boolean;
  readonly headers: Record<string, string> = {};
  readonly estimatedTokens: number;
  readonly #body: Buffer;
  readonly #members: Map<string, Span>;
  readonly #streamOptions: { include_usage?: unknown } | undefined;

  constructor(route: Route | undefined, { method, url, headers, body = new Uint8Array() }: HttpRequest) {
    if (!route) {
      const served = ROUTES.map(({ path }) => `/v1${path}`).join(", ");
      throw new ModelError(
        404,
        "unknown_url",
        `The model gateway does not serve ${quoted(url)}, only POST to ${served}`,
      );
    }
    if (method.toUpperCase() !== "POST")
      throw new ModelError(405, "invalid_method", `/v1${route.path} takes only POST`);
    this.route = route;
    for (const name of FORWARDED_HEADERS[route.protocol]) {
      const value = headerOf(headers, name);
      if (value && /[^ -~]/.test(value)) throw badRequest(`The header ${name} must be printable ASCII`);
      if (value) this.headers[name] = value;
    }

    this.#body = Buffer.from(body.buffer, body.byteOffset, body.length);
    const text = this.#body.toString("latin1");
    let textBytes = text.length;
    let fields: unknown[];
    try {
      this.#members = outline(text, (start, end) => {
        if (end - start > FILE_AS_TEXT_BYTES && FILE_START.test(text.slice(start, start + 200)))
          textBytes -= end - start - FILE_AS_TEXT_BYTES;
      });
      fields = ["model", "stream", "stream_options"].map((name) => this.#read(name));
    } catch (error) {
      throw badRequest(`The body is not a JSON object: ${messageOf(error)}`);
    }
    const [model, stream = false, options] = fields;
    if (typeof model !== "string" || !/^\P{Cc}{1,512}$/u.test(model))
      throw badRequest('The body needs a "model": a name of up to 512 characters, such as "default"');
    if (typeof stream !== "boolean") throw badRequest('"stream" must be true or false');
    if (options !== undefined && (typeof options !== "object" || Array.isArray(options)))
      throw badRequest('"stream_options" must be an object');
    this.model = model;
    this.streamed = stream;
    this.#streamOptions = options ?? undefined;
    this.lacksUsage = !!route.usageOnRequest && stream && this.#streamOptions?.include_usage !== true;
    this.estimatedTokens = route.free ? 0 : tokensIn(textBytes);
  }

  /** The agent's own bytes, but for the model's name and the request for usage. */
  bodyFor(model: string, askForUsage: boolean): Buffer {
    if (model === this.model && !askForUsage) return this.#body;
    const values = new Map([["model", JSON.stringify(model)]]);
    if (askForUsage) {
      const options = JSON.stringify({ ...this.#streamOptions, include_usage: true });
      if (this.#members.has("stream_options")) values.set("stream_options", options);
      else values.set("stream", `true,"stream_options":${options}`);
    }
    const pieces: Buffer[] = [];
    let from = 0;
    for (const [name, { start, end }] of this.#members) {
      const value = values.get(name);
      if (!value) continue;
      pieces.push(this.#body.subarray(from, start), Buffer.from(value));
      from = end;
    }
    return Buffer.concat([...pieces, this.#body.subarray(from)]);
  }

  /** `null` counts as absent. */
  #read(name: string): unknown {
    const span = this.#members.get(name);
    return span && (JSON.parse(this.#body.toString("utf8", span.start, span.end)) ?? undefined);
  }
}
