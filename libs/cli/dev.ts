import { constants } from "node:os";
import { locateAgent, watchAgent } from "../bundler/bundle.ts";
import { Client } from "../client/index.ts";
import { DataFolder } from "../local/data-folder.ts";
import { LocalFleet } from "../local/fleet.ts";
import { ensureProgram } from "../local/programs.ts";
import { loadConfig } from "../platform/config.ts";
import { messageOf } from "../protocol/errors.ts";
import { deployBundle } from "./deploy.ts";
import { formatLogLine } from "./dev-logs.ts";
import { print, printError } from "./terminal.ts";

interface DevFlags {
  port?: number;
  data: string;
}

/** Under npm one Ctrl-C arrives twice: from the terminal, and passed on by npm. */
const ECHO_MS = 300;

async function startFleet({ port, data }: DevFlags): Promise<LocalFleet> {
  const preferredPort = loadConfig().port;
  for (const name of ["nats-server", "redis-server", "bwrap"] as const) await ensureProgram(name, print);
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

/** Resolves after the first deploy, whether or not that worked. */
async function deployOnSave(client: Client, file: string): Promise<void> {
  let deployedOnce = false;
  await watchAgent(file, async (outcome) => {
    try {
      if (outcome instanceof Error) throw outcome;
      await deployBundle(client, file, outcome);
      deployedOnce = true;
    } catch (error) {
      printError(`error: ${messageOf(error)}`);
      printError(deployedOnce ? "The last good version keeps serving." : `Waiting for a change to ${file}.`);
    }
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
  const client = new Client({ url: fleet.url, apiKey: fleet.apiKey });
  for (const file of files) await deployOnSave(client, file);
  print(`The API key is in ${new DataFolder(flags.data).pathOf("api-key")}`);
  print(`Dormouse is ready at ${fleet.url}`);
}
