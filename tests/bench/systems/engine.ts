import { execFileSync } from "node:child_process";
import { startEngine } from "../../support/docker.ts";

let engine: ReturnType<typeof startEngine> | undefined;

/** The private Docker engine, one for the whole run. */
export function sharedEngine(): ReturnType<typeof startEngine> {
  engine ??= startEngine().then((started) => {
    // Or its image would be written out in the middle of a measurement.
    execFileSync("sync");
    return started;
  });
  return engine;
}

export const stopEngine = async (): Promise<void> => (await engine?.catch(() => undefined))?.stop();
