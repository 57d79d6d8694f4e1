import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { bundleAgent } from "../../libs/bundler/bundle.ts";
import { Client } from "../../libs/client/index.ts";
import { LocalFleet } from "../../libs/local/fleet.ts";
import { parseLogLine } from "../../libs/local/log-line.ts";

/** Polls until `check` gives something truthy, and gives that. */
export async function until(check, what = String(check), timeoutMs = 30_000) {
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await sleep(20)) {
    const result = await check();
    if (result) return result;
  }
  throw new Error(`gave up waiting for ${what}`);
}

/** A developer's own keys must not reach a test, and a test that forgets its provider's URL must not reach a real one. */
const NO_REAL_PROVIDERS = {
  OPENAI_API_KEY: "",
  OPENAI_BASE_URL: "unset",
  ANTHROPIC_API_KEY: "",
  ANTHROPIC_BASE_URL: "unset",
  DORMOUSE_MODELS_PROVIDERS: "",
  DORMOUSE_MODELS_ALIASES: "",
  DORMOUSE_MODELS_DEFAULT: "",
};

/** A real fleet in a temporary folder. Takes LocalFleet's options; nothing restarts by itself unless they say so. */
export async function startFleet(options = {}) {
  const folder = await mkdtemp(join(tmpdir(), "dormouse-test-"));
  const logs = [];
  const fleet = await LocalFleet.start({
    dataDir: join(folder, "data"),
    restart: false,
    onLog: (name, line) => logs.push({ name, ...parseLogLine(line) }),
    ...options,
    env: { DORMOUSE_CONFIG: "none", ...NO_REAL_PROVIDERS, ...options.env },
  }).catch(async (error) => {
    await rm(folder, { recursive: true, force: true });
    throw error;
  });
  const client = new Client({ url: fleet.url, apiKey: fleet.apiKey });
  const deployFile = async (file) => client.deploy(await bundleAgent(file));
  let sources = 0;

  return {
    fleet,
    client,
    folder,
    /** Every line that a service or server has printed. */
    logs,
    deployFile,

    /** Deploys an agent from its source text, which can import only `dormouse-agents` and Node's modules. */
    async deploy(source) {
      const file = join(folder, `agent-${++sources}.ts`);
      await writeFile(file, source);
      return deployFile(file);
    },

    /** A plain HTTP request with the fleet's key. A body that is an object is sent as JSON. */
    async request(method, path, body?, headers = {}) {
      const response = await fetch(fleet.url + path, {
        method,
        headers: { authorization: `Bearer ${fleet.apiKey}`, "content-type": "application/json", ...headers },
        body: typeof body === "object" && !(body instanceof Uint8Array) ? JSON.stringify(body) : body,
      });
      const text = await response.text();
      return { status: response.status, headers: response.headers, body: text && JSON.parse(text) };
    },

    /** The process ids of the sandboxes that have taken this agent, oldest first. Some may have ended. */
    sandboxPids: (agent) =>
      logs
        .filter(({ message, fields }) => message === "a sandbox took an agent" && fields.agent === agent)
        .map(({ fields }) => fields.sandbox_pid),

    async stop() {
      await fleet.stop();
      await rm(folder, { recursive: true, force: true });
    },
  };
}
