import { createParser } from "eventsource-parser";
import { clip } from "../guest/errors.ts";
import type { ChatResult } from "../sdk/chat.ts";
import { ModelError } from "./errors.ts";
import type { ChatHost } from "./host.ts";
import type { Chunk, Reply } from "./reply.ts";
import { isObject, parseObject, textOf } from "./text.ts";

const MAX_DETAIL_LENGTH = 1000;

function failure(what: string, body: string, status?: number): ModelError {
  const parsed = parseObject(body);
  const { message, detail, code } = isObject(parsed?.error) ? parsed.error : (parsed ?? {});
  return new ModelError(`${what}: ${clip(textOf(message ?? detail) || body, MAX_DETAIL_LENGTH)}`, { status, code });
}

function addEvent(reply: Reply, data: string): void {
  if (data === "") return;
  if (data === "[DONE]") {
    reply.finish("stop");
    return;
  }
  const chunk = parseObject(data);
  if (!chunk) throw failure("the model's stream holds something other than a JSON object", data);
  if (chunk.error) throw failure("the model failed in the middle of its reply", data);
  reply.add(chunk as Chunk);
}

/** Streams chat completions from the model gateway, which does the retrying, and adds up their usage. */
export class Model {
  readonly usage: ChatResult["usage"] = { inputTokens: 0, outputTokens: 0 };
  readonly #host: ChatHost;

  constructor(host: ChatHost) {
    this.#host = host;
  }

  /** Fills `reply`, calling `onProgress` after each piece of the response, and gives the reason it finished. */
  async stream(request: object, reply: Reply, onProgress?: () => void): Promise<string> {
    const response = await this.#send(request);
    const parser = createParser({ onEvent: ({ data }) => addEvent(reply, data) });
    const decoder = new TextDecoder();
    try {
      for await (const bytes of response.body ?? []) {
        this.#host.signal.throwIfAborted();
        try {
          parser.feed(decoder.decode(bytes, { stream: true }));
        } finally {
          onProgress?.();
        }
      }
    } catch (error) {
      // A connection that drops after the reply has finished takes only the usage with it.
      if (!(reply.finishReason && error instanceof TypeError)) throw error;
    }
    this.#host.signal.throwIfAborted();
    if (!reply.finishReason) throw new ModelError("the model's stream ended before its reply did");
    this.usage.inputTokens += reply.usage?.prompt_tokens ?? 0;
    this.usage.outputTokens += reply.usage?.completion_tokens ?? 0;
    return reply.finishReason;
  }

  async #send(request: object): Promise<Response> {
    const { fetch, url, signal } = this.#host;
    signal.throwIfAborted();
    const response = await fetch(url, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ stream_options: { include_usage: true }, ...request, stream: true }),
      signal,
    });
    if (response.ok) return response;
    throw failure(`the model call failed with status ${response.status}`, await response.text(), response.status);
  }
}
