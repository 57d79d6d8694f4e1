import type { ChatMessage } from "../sdk/chat.ts";
import { toolMessage } from "./history.ts";
import { type ModelCall, Reply } from "./reply.ts";
import { parseObject } from "./text.ts";
import type { Call } from "./tool-call.ts";
import { TOOL_NAME } from "./tools.ts";

const NOT_STARTED = "Error: the turn was interrupted before this call started. It did not happen.";

/** Providers check the calls in a history, so what the model got wrong is left to the call's result to quote. */
const storedCall = ({ name, arguments: json, extraContent }: ModelCall, id: string) => ({
  id,
  type: "function",
  function: { name: TOOL_NAME.test(name) ? name : "invalid_name", arguments: parseObject(json) ? json : "{}" },
  ...(extraContent ? { extra_content: extraContent } : {}),
});

/** A reply and the results of its calls. They join the history together, so it is valid at every moment. */
export class Round {
  readonly reply = new Reply();
  #calls: Call[] = [];

  /** Takes on the reply's calls. Until then they may be incomplete, and are not stored. */
  acceptCalls(): Call[] {
    this.#calls = this.reply.calls.map((asked) => ({ asked, result: NOT_STARTED }));
    return this.#calls;
  }

  appendTo(messages: ChatMessage[]): void {
    const { text, reasoningContent } = this.reply;
    if (!text && this.#calls.length === 0) return;
    const message: ChatMessage = { role: "assistant", content: text.toWellFormed() || null };
    if (reasoningContent) message.reasoning_content = reasoningContent.toWellFormed();
    messages.push(message);

    const taken = new Set([""]);
    for (const { asked, result } of this.#calls) {
      let { id } = asked;
      // Nine letters and digits, the only form that Mistral accepts.
      for (let serial = messages.length; taken.has(id); serial++) id = `call${serial.toString(36).padStart(5, "0")}`;
      taken.add(id);
      message.tool_calls ??= [];
      message.tool_calls.push(storedCall(asked, id));
      messages.push(toolMessage(id, result));
    }
  }
}
