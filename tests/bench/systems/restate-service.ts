import { createServer } from "node:http2";
import { createEndpointHandler, object } from "@restatedev/restate-sdk";
import { postJson, STAND_IN, type SupportInput, supportTurn } from "../support.ts";
import { emptyMemory, type Input, takeTurn } from "../turns.ts";

/** In MB. With Node's default of 10, a few large states at once make it refuse streams. */
const HTTP2_MEMORY = 256;

const bench = object({
  name: "bench",
  handlers: {
    async turn(ctx, input: Input) {
      const memory = (await ctx.get("memory")) ?? emptyMemory();
      const reply = await takeTurn(memory, input, (name, body) => ctx.run(name, body));
      ctx.set("memory", memory);
      return reply;
    },
  },
});

const complete = (request: object) => postJson(`${STAND_IN}/v1/chat/completions`, request);

const support = object({
  name: "support",
  handlers: {
    async turn(ctx, input: SupportInput) {
      const messages = (await ctx.get("messages")) ?? [];
      const reply = await supportTurn(ctx.key, messages, input, complete, (work) => ctx.run(work));
      ctx.set("messages", messages);
      return reply;
    },
  },
});

const handler = createEndpointHandler({ services: [bench, support] });
createServer({ maxSessionMemory: HTTP2_MEMORY }, handler).listen(Number(process.argv[2]), "127.0.0.1");
// Without a clean exit, Node writes no profile.
process.on("SIGTERM", () => process.exit());
