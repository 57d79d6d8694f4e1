import { join } from "node:path";
import { bundleAgent } from "../../../libs/bundler/bundle.ts";
import { LocalFleet } from "../../../libs/local/fleet.ts";
import { parseLogLine } from "../../../libs/local/log-line.ts";
import { JsonClient } from "./http.ts";
import type { Running, System } from "./system.ts";

const SESSIONS = "/v1/agents/bench/sessions";

async function start(folder: string, env: NodeJS.ProcessEnv): Promise<Running> {
  let sharedSandbox: number;
  let running: Running | undefined;
  const fleet = await LocalFleet.start({
    dataDir: folder,
    restart: false,
    env: { DORMOUSE_CONFIG: "none", ...env },
    onLog(name, line) {
      const { level, message, fields } = parseLogLine(line);
      if (fields.source === "agent") running?.onAgentLine?.(message);
      else if (message === "a sandbox took an agent" && !fields.alone) sharedSandbox = fields.sandbox_pid as number;
      else if (level === "error" || level === "fatal") console.error(`[${name}] ${line}`);
    },
  });
  const http = new JsonClient(fleet.url, { authorization: `Bearer ${fleet.apiKey}` });
  running = {
    async turn(session, input) {
      const task = await http.post(`${SESSIONS}/${session}/tasks?wait=30s`, { input });
      if (task.status !== "completed") throw new Error(`a task did not complete: ${JSON.stringify(task)}`);
      return task.output;
    },
    processes: () =>
      [...Object.values(fleet.services).flat(), fleet.nats, fleet.redis].map(({ child: { name, pid } }) => ({
        name,
        pid,
        descendants: name === "pool-manager" ? "sandboxes" : undefined,
      })),
    async hibernate(session) {
      const { status } = await http.post(`${SESSIONS}/${session}/hibernate`, {});
      if (status !== "hibernated") throw new Error(`${session} is still ${status}`);
    },
    async killAgent() {
      process.kill(sharedSandbox, "SIGKILL");
    },
    async stop() {
      await http.close();
      await fleet.stop();
    },
  };
  try {
    await http.post("/v1/agents", await bundleAgent(join(import.meta.dirname, "dormouse-agent.ts")));
    return running;
  } catch (error) {
    await running.stop();
    throw error;
  }
}

export const dormouse: System = { title: "Dormouse", start };
