import type { ChatMessage } from "../sdk/chat.ts";
import type { ChatHost } from "./host.ts";

/** A response, or the pieces in which its body arrives. An error drops the connection; a function runs in between. */
export type Script = Response | (string | Uint8Array | Error | (() => unknown))[];

type Request = { messages: ChatMessage[] } & Record<string, unknown>;

export const sse = (chunk: unknown): string => `data: ${JSON.stringify(chunk)}\n\n`;
export const delta = (fields: object): string => sse({ choices: [{ delta: fields }] });
export const finish = (reason: string): string =>
  `${sse({ choices: [{ finish_reason: reason }], usage: { prompt_tokens: 10, completion_tokens: 2 } })}data: [DONE]\n\n`;
export const say = (...words: string[]): string[] => [...words.map((content) => delta({ content })), finish("stop")];

/** A reply that calls tools, with each one's arguments in two pieces. */
export function calling(...calls: [name: string, json?: string, id?: string][]): string[] {
  const pieces = calls.flatMap(([name, json = "{}", id], index) => [
    delta({ tool_calls: [{ index, id, function: { name, arguments: json.slice(0, 1) } }] }),
    delta({ tool_calls: [{ index, function: { arguments: json.slice(1) } }] }),
  ]);
  return [...pieces, finish("tool_calls")];
}

export const never = (): Promise<never> => new Promise(() => {});
export const named = (name: string, message = name): Error => Object.assign(new Error(message), { name });

/** What a strict provider would refuse in a history. */
export function faultsOf(messages: ChatMessage[]): string[] {
  const faults: string[] = [];
  const open = new Set<string | undefined>();
  for (const { role, content, tool_calls: calls, tool_call_id: answered } of [...messages, { role: "end" }]) {
    if (role === "tool") {
      if (!open.delete(answered)) faults.push(`a result without the call ${answered}`);
      if (typeof content !== "string" || !content.isWellFormed()) faults.push("a result that is not text");
      continue;
    }
    if (open.size > 0) faults.push(`no result for ${[...open].join()}`);
    open.clear();
    if (role === "assistant" && !(calls ? calls.length : content)) faults.push("an empty reply");
    for (const { id, function: call } of calls ?? []) {
      if (!id || open.has(id)) faults.push(`the id "${id}" is empty or taken`);
      if (!/^[\w-]+$/.test(call?.name ?? "")) faults.push(`the name "${call?.name}"`);
      if (!/^\{.*\}$/s.test(call?.arguments ?? "")) faults.push(`the arguments ${call?.arguments}`);
      open.add(id);
    }
  }
  return faults;
}

function respond(script: Script): Response {
  if (script instanceof Response) return script;
  const pieces = [...script];
  const pull = async (body: ReadableStreamDefaultController): Promise<void> => {
    let piece = pieces.shift();
    for (; typeof piece === "function"; piece = pieces.shift()) await piece();
    if (piece === undefined) body.close();
    else if (piece instanceof Error) body.error(piece);
    else body.enqueue(Buffer.from(piece));
  };
  return new Response(new ReadableStream({ pull }, { highWaterMark: 0 }));
}

/** A turn and a provider for tests. The provider refuses an invalid history, and takes no notice of an abort. */
export class TestHost implements ChatHost {
  readonly url = "http://127.0.0.1/v1/chat/completions";
  readonly controller = new AbortController();
  readonly signal: AbortSignal = this.controller.signal;
  readonly requests: Request[] = [];
  readonly events: [type: string, data: unknown][] = [];
  readonly checkpoints: string[] = [];
  waitFor: ChatHost["waitFor"] = never;
  /** Answers once the scripts have run out. */
  provider: (request: Request) => Script = () => new Response("no script is left", { status: 500 });
  readonly #scripts: Script[];
  #ids = 0;

  constructor(...scripts: Script[]) {
    this.#scripts = scripts;
  }

  async fetch(_url: unknown, init?: RequestInit): Promise<Response> {
    const request: Request = JSON.parse(String(init?.body));
    this.requests.push(request);
    const faults = faultsOf(request.messages);
    if (faults.length > 0) return Response.json({ error: { message: faults.join("; ") } }, { status: 400 });
    return respond(this.#scripts.shift() ?? this.provider(request));
  }

  emit(type: string, data?: unknown): void {
    this.events.push([type, structuredClone(data)]);
  }

  checkpoint(label: string): void {
    this.checkpoints.push(label);
  }

  uniqueId(): string {
    return `t/${++this.#ids}`;
  }

  dataOf(type: string): unknown[] {
    return this.events.filter((event) => event[0] === type).map((event) => event[1]);
  }
}
