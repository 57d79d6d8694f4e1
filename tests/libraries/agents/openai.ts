import { defineAgent } from "dormouse-agents";
import OpenAI from "openai";
import { zodFunction } from "openai/helpers/zod";
import { parameters, QUESTION, weatherIn } from "./weather.ts";

export default defineAgent({
  name: "openai",
  state: () => ({ messages: [] as OpenAI.ChatCompletionMessageParam[] }),
  async onTask(ctx, url: string) {
    const runner = new OpenAI().chat.completions.runTools({
      model: "default",
      stream: true,
      messages: [...ctx.state.messages, { role: "user", content: QUESTION }],
      tools: [zodFunction({ name: "weather", parameters, function: ({ city }) => weatherIn(url, city) })],
    });
    runner.on("content", (text) => ctx.emit("token", text));
    const answer = await runner.finalContent();
    ctx.state.messages = runner.messages;
    return answer;
  },
});
