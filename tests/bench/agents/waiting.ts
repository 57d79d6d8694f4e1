import { defineAgent } from "dormouse-agents";

type Input = { by: "signal" } | { by: "sleep" | "schedule"; at: number } | { by: "now" };

/** Waits as it is told, then gives how often it has woken. */
export default defineAgent({
  name: "waiting",
  state: () => ({ woken: 0 }),
  async onTask(ctx, input: Input) {
    if (input.by === "schedule") {
      ctx.schedule("alarm", new Date(input.at), { by: "now" });
      // As it would have by the time a distant timer falls due.
      ctx.hibernate();
      return 0;
    }
    if (input.by === "signal") await ctx.waitFor("wake");
    if (input.by === "sleep") await ctx.sleep(new Date(input.at));
    return ++ctx.state.woken;
  },
});
