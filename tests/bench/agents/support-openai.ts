import { defineAgent } from "dormouse-agents";
import OpenAI from "openai";
import { STAND_IN_HOST, type SupportInput, supportTurn } from "../support.ts";

export default defineAgent({
  name: "support-openai",
  state: () => ({ messages: [] }),
  egress: [STAND_IN_HOST],
  onTask(ctx, input: SupportInput) {
    const { completions } = new OpenAI().chat;
    return supportTurn(ctx.sessionId, ctx.state.messages, input, (request) => completions.create(request));
  },
});
