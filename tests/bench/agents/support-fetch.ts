import { defineAgent } from "dormouse-agents";
import { postJson, STAND_IN_HOST, type SupportInput, supportTurn } from "../support.ts";

const complete = (request: object) => postJson(`${process.env.OPENAI_BASE_URL}/chat/completions`, request);

export default defineAgent({
  name: "support-fetch",
  state: () => ({ messages: [] }),
  egress: [STAND_IN_HOST],
  onTask: (ctx, input: SupportInput) => supportTurn(ctx.sessionId, ctx.state.messages, input, complete),
});
