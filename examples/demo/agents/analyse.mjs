// Runs in the analyst's code sandbox. Adds a line to results.jsonl for each file in pages/.

import { appendFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { brotliCompressSync } from "node:zlib";

/** Characters of each page's text that are compared. */
const SAMPLE = 2500;

const pages = readdirSync("pages").map((name) => {
  const html = readFileSync(`pages/${name}`, "utf8");
  const sample = html.replace(/<[^>]*>/g, "").slice(0, SAMPLE);
  return { name, html, sample, size: brotliCompressSync(sample).length };
});

// Two texts about the same things compress better together than apart.
const likeness = (a, b) => (a.size + b.size) / brotliCompressSync(a.sample + b.sample).length;

writeFileSync("results.jsonl", "");
for (const [index, page] of pages.entries()) {
  const others = pages.filter((other) => other !== page);
  const scores = others.map((other) => likeness(page, other));
  const result = {
    page: page.name,
    linkedFrom: others.filter(({ html }) => html.includes(`href="${page.name}`)).length,
    examples: page.html.split("<pre>").length - 1,
    closest: others[scores.indexOf(Math.max(...scores))].name,
  };
  appendFileSync("results.jsonl", `${JSON.stringify(result)}\n`);
  console.log(`${index + 1} of ${pages.length} pages`);
}
