import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { AgentDefinition } from "../sdk/agent.ts";
import { type TestOptions, type TestWorld, testAgent } from "./world.ts";

interface Test {
  onTestFinished(cleanUp: () => Promise<void>): void;
}

/** Writes an agent that lasts as long as the test. `onTask` goes as source text, so it can use only globals and `require`. */
export async function agentFile(test: Test, { onTask, ...settings }: Partial<AgentDefinition>): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), "dormouse-agent-"));
  test.onTestFinished(() => rm(folder, { recursive: true }));
  const file = join(folder, "agent.js");
  const definition = JSON.stringify({ name: "tested", egress: ["api.example"], ...settings });
  await writeFile(file, `export default { ...${definition}, onTask: ${onTask} };`);
  return file;
}

export async function worldOf(
  test: Test,
  onTask: AgentDefinition["onTask"],
  { settings, ...options }: TestOptions & { settings?: Partial<AgentDefinition> } = {},
): Promise<TestWorld> {
  const world = await testAgent(await agentFile(test, { ...settings, onTask }), options);
  test.onTestFinished(world.close);
  return world;
}
