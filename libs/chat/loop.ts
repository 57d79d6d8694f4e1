import type { ChatResult } from "../sdk/chat.ts";
import { Compactor } from "./compaction.ts";
import { repair } from "./history.ts";
import type { ChatHost } from "./host.ts";
import { Model } from "./model.ts";
import { Round } from "./round.ts";
import type { Settings } from "./settings.ts";
import { ToolCaller } from "./tool-call.ts";

/** The calls of such a reply may be incomplete even where their arguments parse, so none of them runs. */
const CUT_SHORT = new Set(["length", "model_length", "content_filter"]);

/** Asks the model and answers its calls, until it makes no more. */
export class Loop {
  readonly #host: ChatHost;
  readonly #settings: Settings;
  readonly #model: Model;
  #round: Round | undefined;

  constructor(host: ChatHost, settings: Settings) {
    this.#host = host;
    this.#settings = settings;
    this.#model = new Model(host);
  }

  async run(): Promise<ChatResult> {
    const { messages, tools, maxSteps, maxResultLength, compaction } = this.#settings;
    const caller = new ToolCaller(this.#host, tools, maxResultLength);
    const compactor = compaction && new Compactor(this.#host, this.#model, compaction);
    repair(messages);
    for (let steps = 1; ; steps++) {
      await compactor?.compact(messages);
      this.#host.signal.throwIfAborted();
      const round = new Round();
      this.#round = round;
      const reason = await this.#ask(round);
      const calls = CUT_SHORT.has(reason) ? [] : round.acceptCalls();
      await Promise.all(calls.map((call) => caller.answer(call)));
      this.store();
      if (calls.length > 0 && steps < maxSteps) continue;
      const finishReason = calls.length > 0 ? "max_steps" : reason;
      return { text: round.reply.text, finishReason, steps, usage: this.#model.usage };
    }
  }

  /** Adds the round under way to the history, as far as it has come. It does so once. */
  store(): void {
    const round = this.#round;
    this.#round = undefined;
    round?.appendTo(this.#settings.messages);
  }

  #ask({ reply }: Round): Promise<string> {
    const { request, preamble, messages } = this.#settings;
    return this.#model.stream({ ...request, messages: [...preamble, ...messages] }, reply, () => {
      const { reasoning, text } = reply.takeFresh();
      if (reasoning) this.#host.emit("chat.reasoning", { text: reasoning });
      if (text) this.#host.emit("chat.token", { text });
    });
  }
}
