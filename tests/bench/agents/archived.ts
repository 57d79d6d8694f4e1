import { defineAgent } from "dormouse-agents";
import { emptyMemory, type Input, takeTurn } from "../turns.ts";

export default defineAgent({
  name: "archived",
  skills: ["remember"],
  retention: { archiveAfter: "3s" },
  state: emptyMemory,
  onTask: (ctx, input: Input) => takeTurn(ctx.state, input, (name, body) => ctx.step(name, body)),
});
