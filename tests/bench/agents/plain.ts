import { defineAgent } from "dormouse-agents";

export default defineAgent({
  name: "plain",
  state: () => ({ turns: 0 }),
  onTask: (ctx, input: string) => `${++ctx.state.turns} ${input.length}`,
});
