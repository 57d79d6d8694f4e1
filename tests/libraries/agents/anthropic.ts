import Anthropic from "@anthropic-ai/sdk";
import { betaZodTool } from "@anthropic-ai/sdk/helpers/beta/zod";
import { defineAgent } from "dormouse-agents";
import { description, parameters, QUESTION, weatherIn } from "./weather.ts";

export default defineAgent({
  name: "anthropic",
  state: () => ({ messages: [] as Anthropic.Beta.BetaMessageParam[] }),
  async onTask(ctx, url: string) {
    const runner = new Anthropic().beta.messages.toolRunner({
      model: "default",
      max_tokens: 1024,
      stream: true,
      messages: [...ctx.state.messages, { role: "user", content: QUESTION }],
      tools: [
        betaZodTool({ name: "weather", description, inputSchema: parameters, run: ({ city }) => weatherIn(url, city) }),
      ],
    });
    for await (const stream of runner) await stream.on("text", (text) => ctx.emit("token", text)).done();
    const { content } = await runner.done();
    ctx.state.messages = runner.params.messages;
    return content[0].text;
  },
});
