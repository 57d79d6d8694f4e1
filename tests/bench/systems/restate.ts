import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { build } from "esbuild";
import { Child } from "../../../libs/local/child.ts";
import { cachedFolder } from "../../../libs/local/programs-cache.ts";
import { runLoad } from "../load.ts";
import { messageAt } from "../messages.ts";
import { JsonClient } from "./http.ts";
import type { Running, System } from "./system.ts";

const SERVER_VERSION = "1.8.1";
const SDK_VERSION = "1.17.2";
const SERVER_PACKAGE = `@restatedev/restate-server-linux-${process.arch}`;
// Its usual ports, which are free in a network namespace of our own.
const INGRESS = "http://127.0.0.1:8080";
const ADMIN = "http://127.0.0.1:9070";
const SERVICE_PORT = 9080;
const START_TIMEOUT_MS = 60_000;
/** Enough new keys to reach every partition. */
const PROBES = 64;

/** Its defaults, but for logs, telemetry and the partition count: on a small machine it is faster with 4 than with 24. */
const SETTINGS = `
default-num-partitions = 4
log-filter = "warn"
disable-telemetry = true
listen-mode = "tcp"
bind-ip = "127.0.0.1"
advertised-host = "127.0.0.1"
`;

const install = (): Promise<string> =>
  cachedFolder(`restate-${SERVER_VERSION}-${SDK_VERSION}`, async (folder) => {
    console.log("Getting Restate from npm (once)");
    const packages = [`${SERVER_PACKAGE}@${SERVER_VERSION}`, `@restatedev/restate-sdk@${SDK_VERSION}`];
    await promisify(execFile)("npm", ["install", "--prefix", folder, "--ignore-scripts", "--no-audit", ...packages]);
  });

/** Plain JavaScript, so that no TypeScript loader counts against it. */
async function buildService(folder: string): Promise<string> {
  const outfile = join(folder, "service.mjs");
  const entryPoints = [join(import.meta.dirname, "restate-service.ts")];
  await build({ entryPoints, outfile, bundle: true, packages: "external", platform: "node", format: "esm" });
  return outfile;
}

async function onceItAnswers(children: Child[], call: () => Promise<unknown>): Promise<unknown> {
  for (const deadline = Date.now() + START_TIMEOUT_MS; ; await sleep(50)) {
    try {
      return await call();
    } catch (cause) {
      if (Date.now() < deadline && children.every(({ pid }) => pid)) continue;
      throw new Error(`Restate did not start:\n${children.map(({ output }) => output).join("\n")}`, { cause });
    }
  }
}

async function start(folder: string, env: NodeJS.ProcessEnv): Promise<Running> {
  const modules = join(await install(), "node_modules");
  const settings = join(folder, "restate.toml");
  await symlink(modules, join(folder, "node_modules"));
  await writeFile(settings, `base-dir = ${JSON.stringify(join(folder, "data"))}${SETTINGS}`);
  const server = new Child({
    name: "restate-server",
    command: join(modules, SERVER_PACKAGE, "bin/restate-server"),
    args: ["--config-file", settings, "--no-logo"],
  });
  const service = new Child({
    name: "service",
    command: process.execPath,
    args: [await buildService(folder), String(SERVICE_PORT)],
    env: { NODE_ENV: "production", RESTATE_LOGGING: "WARN", ...env },
    onLine: (line) => running.onAgentLine?.(line),
  });
  const children = [server, service];
  const [ingress, admin] = [new JsonClient(INGRESS), new JsonClient(ADMIN)];
  const probe = () => running.turn(randomUUID(), { messages: [messageAt(0)] });
  const everyPartitionLeads = () => runLoad({ count: PROBES }, () => onceItAnswers(children, probe));

  const running: Running = {
    turn: (session, input) => ingress.post(`/bench/${session}/turn`, input),
    support: {
      fetch: async () => (session, input) => ingress.post(`/support/${encodeURIComponent(session)}/turn`, input),
    },
    processes: () => children.map(({ name, pid }) => ({ name, pid })),
    async dropCaches() {
      await server.stop();
      server.start();
      await everyPartitionLeads();
    },
    async killAgent() {
      service.kill("SIGKILL");
      await service.exited;
      service.start();
    },
    async stop() {
      await Promise.all([ingress.close(), admin.close(), server.stop(), service.stop()]);
    },
  };
  try {
    for (const child of children) child.start();
    await onceItAnswers(children, () => admin.post("/deployments", { uri: `http://127.0.0.1:${SERVICE_PORT}` }));
    await everyPartitionLeads();
    return running;
  } catch (error) {
    await running.stop();
    throw error;
  }
}

export const restate: System = { title: `Restate ${SERVER_VERSION} (SDK ${SDK_VERSION})`, install, start };
