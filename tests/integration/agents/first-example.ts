import { defineAgent } from "dormouse-agents";
import OpenAI from "openai";

export default defineAgent({
  name: "support",
  state: () => ({ messages: [] as OpenAI.ChatCompletionMessageParam[] }),
  async onTask(ctx, input: string) {
    ctx.state.messages.push({ role: "user", content: input });
    const reply = await new OpenAI().chat.completions.create({ model: "default", messages: ctx.state.messages });
    ctx.state.messages.push(reply.choices[0].message);
    return reply.choices[0].message.content;
  },
});
