import { ensureProgram } from "../local/programs.ts";
import type { DriverName } from "../protocol/manifest.ts";
import { BubblewrapDriver } from "./bubblewrap/driver.ts";
import type { Log, SandboxDriver } from "./driver.ts";

export interface DriverSettings {
  /** Without a `url`, the engine is the one that `DOCKER_HOST` names, or else the local one. */
  docker: { url?: string; image: string; gvisorRuntime: string };
  /** For bubblewrap: unpacked images, by name. */
  rootFolders: Record<string, string>;
}

async function makeDriver(name: DriverName, { docker, rootFolders }: DriverSettings, log: Log): Promise<SandboxDriver> {
  if (name !== "bubblewrap") {
    // Loaded only now: dockerode is large, and most nodes never need it.
    const { DockerDriver } = await import("./docker/driver.ts");
    const { url, image, gvisorRuntime } = docker;
    return new DockerDriver({ url, image, runtime: name === "gvisor" ? gvisorRuntime : undefined, log });
  }
  const { path } = await ensureProgram("bwrap", (line) => log.warn({}, line));
  return new BubblewrapDriver({ bwrapPath: path, rootFolders, log });
}

/** A driver that is ready to start sandboxes. Rejects, naming the cause and the fix, if this machine cannot run it. */
export async function openDriver(name: DriverName, settings: DriverSettings, log: Log): Promise<SandboxDriver> {
  const driver = await makeDriver(name, settings, log);
  await driver.prepare();
  return driver;
}
