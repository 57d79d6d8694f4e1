import { defineAgent } from "dormouse-agents";

export default defineAgent({
  name: "skilled",
  skills: ["count"],
  state: () => ({ turns: 0 }),
  onTask: (ctx) => ++ctx.state.turns,
});
