import { defineAgent } from "dormouse-agents";

type Input = { command: string } | { path: string; content?: string };

export default defineAgent({
  name: "computer",
  codeSandbox: {},
  onTask(ctx, input: Input) {
    if ("command" in input) return ctx.exec(input.command);
    return input.content === undefined ? ctx.files.read(input.path) : ctx.files.write(input.path, input.content);
  },
});
