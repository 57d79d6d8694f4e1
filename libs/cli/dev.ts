import { constants } from "node:os";
import { join } from "node:path";
import { locateAgent } from "../bundler/bundle.ts";
import { Child } from "../local/child.ts";
import { DataFolder } from "../local/data-folder.ts";
import { LocalFleet } from "../local/fleet.ts";
import { parseLogLine } from "../local/log-line.ts";
import { ensureProgram } from "../local/programs.ts";
import { loadConfig } from "../platform/config.ts";
import { formatLogLine } from "./dev-logs.ts";
import { print, printError } from "./terminal.ts";

interface DevFlags {
  port?: number;
  data: string;
}

/** Under npm one Ctrl-C arrives twice: from the terminal, and passed on by npm. */
const ECHO_MS = 300;

async function startFleet({ port, data }: DevFlags): Promise<LocalFleet> {
  const { port: preferredPort, sandbox } = loadConfig();
  for (const name of ["nats-server", "redis-server"] as const) await ensureProgram(name, print);
  if (sandbox.driver === "bubblewrap") await ensureProgram("bwrap", print);
  let ready = false;
  const fleet = await LocalFleet.start({
    dataDir: data,
    port,
    preferredPort,
    onLog(name, line) {
      const text = formatLogLine(name, line, ready);
      if (text !== undefined) print(text);
    },
  });
  ready = true;
  return fleet;
}

/** Resolves after each file's first deploy, whether or not that worked. */
function deployOnSave({ url, apiKey }: LocalFleet, files: string[]): Promise<void> {
  return new Promise((resolve) => {
    const deployer = new Child({
      name: "deployer",
      command: process.execPath,
      args: [join(import.meta.dirname, "dev-deployer.js"), ...files],
      env: { DORMOUSE_URL: url, DORMOUSE_API_KEY: apiKey },
      onLine(line) {
        const { level, message, fields } = parseLogLine(line);
        if (fields.ready) resolve();
        else (level === "info" ? print : printError)(message);
      },
    });
    deployer.start();
    void deployer.exited.then(() => {
      printError("error: files are no longer deployed when saved: use `dormouse deploy`, or start `dev` again");
      resolve();
    });
  });
}

/** The first signal lets turns finish. The second ends this process, and with it the fleet, at once. */
function stopOnSignal(fleet: LocalFleet): void {
  let firstAt: number | undefined;
  for (const signal of ["SIGINT", "SIGTERM"] as const) {
    process.on(signal, async () => {
      if (firstAt !== undefined) {
        if (performance.now() - firstAt > ECHO_MS) process.exit(128 + constants.signals[signal]);
        return;
      }
      firstAt = performance.now();
      print("Stopping. Press Ctrl-C again to stop at once.");
      await fleet.stop();
      process.exit(0);
    });
  }
}

export async function dev(files: string[], flags: DevFlags): Promise<void> {
  await Promise.all(files.map(locateAgent));
  const fleet = await startFleet(flags);
  stopOnSignal(fleet);
  if (files.length > 0) await deployOnSave(fleet, files);
  print(`The API key is in ${new DataFolder(flags.data).pathOf("api-key")}`);
  print(`Dormouse is ready at ${fleet.url}`);
}
