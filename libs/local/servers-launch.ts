import { DormouseError } from "../protocol/errors.ts";
import { Child } from "./child.ts";
import { freePort } from "./ports.ts";
import type { Program } from "./programs.ts";

const PORT_TRIES = 5;
const PORT_TAKEN = /already in use/i;
/** Long enough to load a large data folder. */
const READY_TIMEOUT_MS = 120_000;

interface Launch {
  name: string;
  program: Program;
  /** Writes the settings for this port, and gives the arguments. */
  configure(port: number): Promise<string[]>;
  /** The line that it prints once it serves requests. */
  readyLine: RegExp;
  onLine?: (line: string) => void;
}

export interface Launched {
  child: Child;
  /** Starts it again on the same port, data and password, stopping it first if it runs. Resolves when it is ready. */
  restart(): Promise<void>;
}

function describeServer({ name, program, readyLine, onLine }: Launch, args: string[]): Launched {
  let onReady = () => {};
  const child = new Child({
    name,
    command: program.path,
    args,
    env: program.env,
    onLine(line) {
      if (readyLine.test(line)) onReady();
      onLine?.(line);
    },
  });
  async function restart(): Promise<void> {
    await child.stop();
    const ready = new Promise<"ready">((resolve) => {
      onReady = () => resolve("ready");
    });
    child.start();
    const deadline = setTimeout(() => child.kill("SIGKILL"), READY_TIMEOUT_MS);
    const outcome = await Promise.race([ready, child.exited]);
    clearTimeout(deadline);
    if (outcome !== "ready") throw new DormouseError("unavailable", `${name} did not become ready:\n${child.output}`);
  }
  return { child, restart };
}

/** Starts a server on a free port, and on another if some other process got there first. */
export async function launchServer(launch: Launch): Promise<Launched & { port: number }> {
  for (let tries = 1; ; tries++) {
    const port = await freePort();
    const server = describeServer(launch, await launch.configure(port));
    try {
      await server.restart();
      return { ...server, port };
    } catch (error) {
      if (tries === PORT_TRIES || !PORT_TAKEN.test(server.child.output)) throw error;
    }
  }
}
