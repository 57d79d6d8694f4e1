import { Agent, type AgentInputItem, run, tool, user } from "@openai/agents";
import { defineAgent } from "dormouse-agents";
import { description, parameters, QUESTION, weatherIn } from "./weather.ts";

export default defineAgent({
  name: "openai-agents",
  state: () => ({ messages: [] as AgentInputItem[] }),
  async onTask(ctx, url: string) {
    const weather = tool({ name: "weather", description, parameters, execute: ({ city }) => weatherIn(url, city) });
    const agent = new Agent({ name: "forecaster", model: "default", tools: [weather] });
    const result = await run(agent, [...ctx.state.messages, user(QUESTION)], { stream: true });
    for await (const text of result.toTextStream()) ctx.emit("token", text);
    await result.completed;
    ctx.state.messages = result.history;
    return result.finalOutput;
  },
});
