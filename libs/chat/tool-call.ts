import { clip } from "../guest/errors.ts";
import { requireApproval, type ShownCall } from "./approval.ts";
import { isCausedBy, messageOf } from "./errors.ts";
import type { ChatHost } from "./host.ts";
import type { ModelCall } from "./reply.ts";
import { parseObject, shorten } from "./text.ts";
import type { OfferedTool } from "./tools.ts";

const MAX_QUOTE_LENGTH = 500;
const RUNNING = "Error: the turn was interrupted while this call was running. It may or may not have happened.";
const OUTCOME_UNKNOWN =
  "This action may or may not have happened. Do not try it again: find out whether it did, or tell the user.";

export interface Call {
  readonly asked: ModelCall;
  /** What the model is told if the chat ends now. */
  result: string;
}

function contentOf(value: unknown): string {
  try {
    return typeof value === "string" ? value : (JSON.stringify(value) ?? "Done.");
  } catch (cause) {
    throw new Error("the tool ran, but its result cannot be written as JSON", { cause });
  }
}

const describeFailure = (error: unknown): string =>
  isCausedBy("OutcomeUnknownError", error) ? `${OUTCOME_UNKNOWN} (${messageOf(error)})` : `Error: ${messageOf(error)}`;

/** Carries out the model's calls. Whatever goes wrong becomes the call's result, but for a limit or an abort. */
export class ToolCaller {
  readonly #host: ChatHost;
  readonly #tools: Map<string, OfferedTool>;
  readonly #maxResultLength: number;

  constructor(host: ChatHost, tools: Map<string, OfferedTool>, maxResultLength: number) {
    this.#host = host;
    this.#tools = tools;
    this.#maxResultLength = maxResultLength;
  }

  async answer(call: Call): Promise<void> {
    const { name: tool, arguments: json } = call.asked;
    const id = this.#host.uniqueId();
    const finish = (result: string, failed: boolean): void => {
      call.result = shorten(result, this.#maxResultLength);
      this.#host.emit("chat.tool_result", { id, tool, result: call.result, failed });
    };
    const shown = { id, tool, arguments: parseObject(json.trim() || "{}") ?? json };
    await this.#run(call, shown).then(
      (result) => finish(result, false),
      (error: unknown) => {
        if (isCausedBy("LimitError", error)) throw error;
        finish(describeFailure(error), true);
      },
    );
  }

  async #run(call: Call, shown: ShownCall): Promise<string> {
    const { signal } = this.#host;
    this.#host.emit("chat.tool_call", shown);
    const { tool, check } = this.#find(shown.tool);
    if (typeof shown.arguments === "string")
      throw new Error(`the arguments are not a valid JSON object: ${clip(shown.arguments, MAX_QUOTE_LENGTH)}`);
    const args = await check(shown.arguments);
    if (typeof tool.approval === "function" ? await tool.approval(args) : tool.approval)
      await requireApproval(this.#host, shown, tool.approvalTimeout);
    signal.throwIfAborted();
    call.result = RUNNING;
    return contentOf(await tool.run(args, { id: shown.id, signal }));
  }

  #find(name: string): OfferedTool {
    const found = this.#tools.get(name);
    if (found) return found;
    const known = [...this.#tools.keys()].join(", ") || "none";
    throw new Error(`there is no tool named ${JSON.stringify(clip(name, MAX_QUOTE_LENGTH))}. The tools are: ${known}`);
  }
}
