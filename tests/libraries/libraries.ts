import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

export const MODEL_LIBRARIES = ["openai", "anthropic", "ai", "openai-agents", "langgraph"];
export const LIBRARIES = [...MODEL_LIBRARIES, "axios", "stripe", "mcp"];
export const ANSWER = "Oslo is mild, Lima is mild";

/** The file of the library's agent, allowed to reach this URL and nothing else. It lasts as long as the `test`. */
export async function agentFile(test, library, url) {
  const folder = await mkdtemp(join(tmpdir(), "dormouse-library-"));
  test.onTestFinished(() => rm(folder, { recursive: true }));
  const source = JSON.stringify(join(import.meta.dirname, "agents", `${library}.ts`));
  const file = join(folder, "agent.ts");
  await writeFile(file, `import agent from ${source}; export default { ...agent, egress: ["${new URL(url).host}"] };`);
  return file;
}
