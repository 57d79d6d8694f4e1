import { openai } from "@ai-sdk/openai";
import { generateText, jsonSchema, type ModelMessage, stepCountIs, tool } from "ai";
import { defineAgent } from "dormouse-agents";
import { MODEL, runTool, STAND_IN_HOST, type SupportInput } from "../support.ts";

const MAX_STEPS = 100;

export default defineAgent({
  name: "support-ai",
  state: () => ({ system: "", toolNames: [] as string[], messages: [] as ModelMessage[] }),
  egress: [STAND_IN_HOST],
  async onTask({ state, sessionId }, { system, toolNames, user }: SupportInput) {
    if (system) Object.assign(state, { system, toolNames });
    state.messages.push({ role: "user", content: user });
    const toolNamed = (name: string) =>
      tool({
        inputSchema: jsonSchema({ type: "object" }),
        // Its result follows these messages, the system prompt and the reply that calls it.
        execute: (input, { toolCallId: id, messages }) =>
          runTool(sessionId, messages.length + 2, { id, function: { name, arguments: JSON.stringify(input) } }),
      });
    const { text, responseMessages } = await generateText({
      model: openai.chat(MODEL),
      system: state.system,
      messages: state.messages,
      tools: Object.fromEntries(state.toolNames.map((name) => [name, toolNamed(name)])),
      stopWhen: stepCountIs(MAX_STEPS),
      providerOptions: { openai: { user: sessionId } },
    });
    state.messages.push(...responseMessages);
    return text;
  },
});
