import { defineAgent } from "dormouse-agents";
import { STAND_IN, STAND_IN_HOST } from "../support.ts";
import { streamTokens } from "../tokens.ts";

export default defineAgent({
  name: "first-token",
  egress: [STAND_IN_HOST],
  onTask: (ctx, viaGateway: boolean) =>
    streamTokens(viaGateway ? process.env.OPENAI_BASE_URL : `${STAND_IN}/v1`, () => ctx.emit("token")),
});
