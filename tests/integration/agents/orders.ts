import { defineAgent } from "dormouse-agents";
import { z } from "zod";

export default defineAgent({
  name: "orders",
  state: () => ({ total: 0 }),
  input: z.object({ item: z.string(), count: z.int().positive().default(1) }),
  onTask(ctx, { item, count }) {
    ctx.state.total += count;
    return { item, count, total: ctx.state.total };
  },
});
