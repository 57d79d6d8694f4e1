import { defineAgent } from "dormouse-agents";

export default defineAgent({
  name: "counter",
  state: () => ({ heard: 0 }),
  onTask(ctx, input: string): string {
    ctx.state.heard++;
    return `Message ${ctx.state.heard} of session ${ctx.sessionId}: ${input}`;
  },
});
