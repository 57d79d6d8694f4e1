import { defineAgent } from "dormouse-agents";

export interface Result {
  page: string;
  linkedFrom: number;
  examples: number;
  closest: string;
}

/** Writes a report on the results that it was granted, in the order asked for, and gives its path. */
export default defineAgent({
  name: "writer",
  state: () => ({ editions: 0 }),
  idleTimeout: "1s",

  async onTask(ctx, order: "linkedFrom" | "examples") {
    const lines = (await ctx.files.read("results.jsonl")).trim().split("\n");
    const results = lines.map((line): Result => JSON.parse(line)).sort((a, b) => b[order] - a[order]);
    const edition = ++ctx.state.editions;
    const report = [
      `# A report on ${results.length} pages, edition ${edition}`,
      "",
      "| page | linked from | examples | reads most like |",
      "|---|---|---|---|",
      ...results.map((it) => `| ${it.page} | ${it.linkedFrom} | ${it.examples} | ${it.closest} |`),
    ];
    const path = `report-${edition}.md`;
    await ctx.files.write(path, `${report.join("\n")}\n`);
    return path;
  },
});
