import { defineAgent } from "dormouse-agents";
import program from "./analyse.mjs" with { type: "text" };

/** Runs a program on the pages that it is granted, and hands the results to the writer. */
export default defineAgent({
  name: "analyst",
  calls: ["writer"],
  // No `egress`, so its commands have no network.
  codeSandbox: {},
  idleTimeout: "1s",

  async onTask(ctx) {
    await ctx.files.write("analyse.mjs", program);
    const { exitCode, stderr } = await ctx.exec("node analyse.mjs", {
      onOutput: (text) => ctx.emit("output", text),
    });
    if (exitCode !== 0) throw new Error(`the analysis failed: ${stderr}`);
    return ctx.call<string>("writer", "linkedFrom", { session: ctx.sessionId, files: ["results.jsonl"] });
  },
});
