import { ModelError } from "./errors.ts";
import { parseObject, textOf } from "./text.ts";

interface CallDelta {
  index?: number | null;
  id?: string | null;
  function?: { name?: string | null; arguments?: string | null } | null;
  extra_content?: unknown;
}

interface Delta {
  content?: unknown;
  refusal?: unknown;
  reasoning?: unknown;
  reasoning_content?: unknown;
  tool_calls?: CallDelta[] | null;
}

export interface Chunk {
  choices?: { delta?: Delta | null; finish_reason?: string | null }[] | null;
  usage?: { prompt_tokens?: number; completion_tokens?: number } | null;
}

/** A tool call as the model wrote it: any part may be empty or wrong. */
export interface ModelCall {
  id: string;
  name: string;
  arguments: string;
  /** Gemini's signature of its reasoning, which it wants back. */
  extraContent?: unknown;
}

/** Some providers give parallel calls one index or none, and some repeat the name or change the id within a call. */
function startsAnother(current: ModelCall, { index, id, function: part }: CallDelta): boolean {
  if (!part?.name || !current.name) return false;
  if (typeof index !== "number" || part.name !== current.name || (id && current.id && id !== current.id)) return true;
  return Boolean(part.arguments?.startsWith("{") && parseObject(current.arguments));
}

/** One reply of the model, as far as its stream has come. */
export class Reply {
  text = "";
  /** Kept under this name only: DeepSeek wants it back, and those that call it `reasoning` do not. */
  reasoningContent = "";
  finishReason: string | undefined;
  usage: Chunk["usage"];
  readonly calls: ModelCall[] = [];
  readonly #callsByIndex = new Map<number, ModelCall>();
  #refused = false;
  #fresh = { reasoning: "", text: "" };

  add({ choices, usage }: Chunk): void {
    this.usage = usage ?? this.usage;
    const { delta, finish_reason: reason } = choices?.[0] ?? {};
    const text = textOf(delta?.content) + textOf(delta?.refusal);
    this.text += text;
    this.reasoningContent += textOf(delta?.reasoning_content);
    this.#refused ||= Boolean(delta?.refusal);
    this.#fresh.text += text;
    this.#fresh.reasoning += textOf(delta?.reasoning_content ?? delta?.reasoning);
    for (const call of delta?.tool_calls ?? []) this.#addCall(call);
    if (reason === "error") throw new ModelError("the provider ended the reply with an error");
    if (reason) this.finish(reason);
  }

  finish(reason: string): void {
    this.finishReason ??= this.#refused ? "refusal" : reason;
  }

  /** What has arrived since it was last asked for. */
  takeFresh(): { reasoning: string; text: string } {
    const fresh = this.#fresh;
    this.#fresh = { reasoning: "", text: "" };
    return fresh;
  }

  #addCall(delta: CallDelta): void {
    let call = typeof delta.index === "number" ? this.#callsByIndex.get(delta.index) : this.calls.at(-1);
    if (!call || startsAnother(call, delta)) {
      call = { id: "", name: "", arguments: "" };
      this.calls.push(call);
      if (typeof delta.index === "number") this.#callsByIndex.set(delta.index, call);
    }
    call.id ||= textOf(delta.id);
    call.name ||= textOf(delta.function?.name);
    call.arguments += delta.function?.arguments ?? "";
    call.extraContent ??= delta.extra_content;
  }
}
