import { openai } from "@ai-sdk/openai";
import { type ModelMessage, stepCountIs, streamText, tool } from "ai";
import { defineAgent } from "dormouse-agents";
import { parameters, QUESTION, weatherIn } from "./weather.ts";

export default defineAgent({
  name: "ai",
  state: () => ({ messages: [] as ModelMessage[] }),
  async onTask(ctx, url: string) {
    ctx.state.messages.push({ role: "user", content: QUESTION });
    const result = streamText({
      model: openai("default"),
      messages: ctx.state.messages,
      tools: { weather: tool({ inputSchema: parameters, execute: ({ city }) => weatherIn(url, city) }) },
      stopWhen: stepCountIs(5),
      onError: ({ error }) => ctx.log.error(String(error)),
    });
    for await (const text of result.textStream) ctx.emit("token", text);
    ctx.state.messages.push(...(await result.response).messages);
    return result.text;
  },
});
