import { join } from "node:path";
import { bundleAgent } from "../../../libs/bundler/bundle.ts";
import { LocalFleet } from "../../../libs/local/fleet.ts";
import { parseLogLine } from "../../../libs/local/log-line.ts";
import { STAND_IN } from "../support.ts";
import { deploy } from "./dormouse-fleet.ts";
import { JsonClient } from "./http.ts";
import type { Running, System } from "./system.ts";

const SESSIONS = "/v1/agents/bench/sessions";
const PROVIDER = { OPENAI_API_KEY: "sk-benchmark", OPENAI_BASE_URL: `${STAND_IN}/v1` };

export interface Dormouse extends Running {
  fleet: LocalFleet;
  post: JsonClient["post"];
}

async function start(folder: string, env: NodeJS.ProcessEnv): Promise<Dormouse> {
  let sharedSandbox: number;
  let running: Dormouse | undefined;
  const fleet = await LocalFleet.start({
    dataDir: folder,
    restart: false,
    env: { DORMOUSE_CONFIG: "none", ...PROVIDER, ...env },
    onLog(name, line) {
      const { level, message, fields } = parseLogLine(line);
      if (fields.source === "agent") running?.onAgentLine?.(message);
      else if (message === "a sandbox took an agent" && !fields.alone) sharedSandbox = fields.sandbox_pid as number;
      else if (level === "error" || level === "fatal") console.error(`[${name}] ${line}`);
    },
  });
  const http = new JsonClient(fleet.url, { authorization: `Bearer ${fleet.apiKey}` });
  async function turn(sessions: string, session: string, input: unknown) {
    const task = await http.post(`${sessions}/${session}/tasks?wait=30s`, { input });
    if (task.status !== "completed") throw new Error(`a task did not complete: ${JSON.stringify(task)}`);
    return task.output;
  }
  const supportBy = (library: string) => async () => {
    await deploy(fleet, `support-${library}`);
    return (session: string, input: unknown) =>
      turn(`/v1/agents/support-${library}/sessions`, encodeURIComponent(session), input);
  };
  running = {
    fleet,
    post: (path, value) => http.post(path, value),
    turn: (session, input) => turn(SESSIONS, session, input),
    support: { fetch: supportBy("fetch"), openai: supportBy("openai"), ai: supportBy("ai") },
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
