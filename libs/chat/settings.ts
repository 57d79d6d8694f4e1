import type { ChatMessage, ChatOptions, CompactionOptions } from "../sdk/chat.ts";
import type { ChatHost } from "./host.ts";
import { isObject } from "./text.ts";
import { checkpointTool, type OfferedTool, offerTools } from "./tools.ts";

const DEFAULT_MAX_STEPS = 25;
const DEFAULT_MAX_RESULT_LENGTH = 50_000;
/** Leaves room in a window of 128,000 tokens for the prompt, the tools, the reply and a low estimate. */
const DEFAULT_BUDGET = 80_000;

/** A chat's options, checked and with their defaults. */
export interface Settings {
  messages: ChatMessage[];
  /** Goes before the history in each request. */
  preamble: ChatMessage[];
  /** Each request, but for its messages. */
  request: object;
  tools: Map<string, OfferedTool>;
  maxSteps: number;
  maxResultLength: number;
  compaction: Required<CompactionOptions> | undefined;
}

function demand(holds: boolean, rule: string): void {
  if (!holds) throw new TypeError(`ctx.chat: ${rule}`);
}

function count(name: string, value: number): number {
  demand(Number.isInteger(value) && value > 0, `${name} must be a whole number above 0, not ${String(value)}`);
  return value;
}

function compactionOf(options: CompactionOptions, chatModel: string): Required<CompactionOptions> {
  const { budget = DEFAULT_BUDGET, keep = budget / 4, model = chatModel } = options;
  count("compaction.budget", budget);
  demand(keep >= 0 && keep < budget, `compaction.keep must be from 0 to below the budget (${budget}), not ${keep}`);
  return { budget, keep, model };
}

export function settingsOf(host: ChatHost, options: ChatOptions): Settings {
  const {
    model = "default",
    messages,
    system,
    tools = {},
    maxSteps = DEFAULT_MAX_STEPS,
    maxResultLength = DEFAULT_MAX_RESULT_LENGTH,
    compaction = {},
    checkpoints,
    signal: _signal,
    ...parameters
  } = options;
  demand(
    Array.isArray(messages) && messages.every((message) => typeof message?.role === "string"),
    "messages must be an array of objects that each have a role",
  );
  demand(isObject(tools), "tools must be an object with a tool under each name");
  demand((parameters.n ?? 1) === 1, "n must be 1, since a history has room for one reply");
  // Some models take no tools at all, so a plain chat is not given one unasked.
  const withCheckpoints = checkpoints ?? Object.keys(tools).length > 0;
  const offered = offerTools(
    withCheckpoints ? { ...tools, declare_checkpoint: tools.declare_checkpoint ?? checkpointTool(host) } : tools,
  );
  const declarations = [...offered.values()].map(({ declaration }) => declaration);
  return {
    messages,
    preamble: system ? [{ role: "system", content: system }] : [],
    request: { model, ...parameters, tools: declarations.length > 0 ? declarations : undefined },
    tools: offered,
    maxSteps: count("maxSteps", maxSteps),
    maxResultLength: count("maxResultLength", maxResultLength),
    compaction: compaction ? compactionOf(compaction, model) : undefined,
  };
}
