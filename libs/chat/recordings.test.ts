import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { chat } from "./chat.ts";
import { faultsOf, TestHost } from "./test-host.ts";

const folder = join(import.meta.dirname, "../../../shared/data/model-streams");
const city = { location: "San Francisco" };

test.for([
  ["openai-text", "stop", 16, 300, []],
  ["azure-model-router.1", "stop", 15, 78, []],
  ["deepseek-reasoning", "stop", 18, 219, []],
  ["deepseek-tool-call", "max_steps", 339, 83, [city]],
  ["groq-tool-call", "max_steps", 210, 15, [{}]],
  ["mistral-tool-call", "max_steps", 124, 22, [city]],
])("reads %s however it is split", async ([name, finishReason, inputTokens, outputTokens, calls], { skip }) => {
  skip(!existsSync(folder), `the recorded streams are not in ${folder}`);
  const lines = readFileSync(join(folder, `${name}.chunks.txt`), "utf8")
    .trim()
    .split("\n");
  const recorded = (field) => lines.map((line) => JSON.parse(line).choices[0]?.delta[field] ?? "").join("");
  const bytes = Buffer.from([...lines, "[DONE]"].map((line) => `data: ${line}\n\n`).join(""));
  const insideCharacters = [...bytes.keys()].filter((index) => bytes[index] >> 6 === 0b10);

  const cuts = fc.array(fc.nat(bytes.length), { maxLength: 300, size: "max" });
  const property = fc.asyncProperty(cuts, async (points) => {
    const starts = [0, ...points].sort((a, b) => a - b);
    const host = new TestHost(starts.map((start, index) => bytes.subarray(start, starts[index + 1])));
    const messages = [{ role: "user", content: "hello" }];
    const asked = [];
    const result = await chat(host, { messages, maxSteps: 1, tools: { weather: { run: (args) => asked.push(args) } } });
    const shown = (type) => host.dataOf(type).reduce((all, { text }) => all + text, "");
    expect(result).toEqual({ text: recorded("content"), finishReason, steps: 1, usage: { inputTokens, outputTokens } });
    expect(shown("chat.token")).toBe(recorded("content"));
    expect(shown("chat.reasoning")).toBe(recorded("reasoning_content"));
    expect(asked).toEqual(calls);
    expect(messages).toHaveLength(2 + calls.length);
    expect(faultsOf(messages)).toEqual([]);
  });
  await fc.assert(property, { seed: 4, numRuns: 20, examples: [[insideCharacters]] });
});
