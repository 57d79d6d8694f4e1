import { engineObstacle } from "../../support/docker.ts";
import { fetchEnginePrograms } from "../../support/docker-programs.ts";
import { startDocker } from "./docker.ts";
import { dormouse } from "./dormouse.ts";
import { startComputers } from "./dormouse-computers.ts";
import { restate } from "./restate.ts";
import type { System } from "./system.ts";

const onEngine = { install: fetchEnginePrograms, obstacle: engineObstacle };

const withDriver = (driver: "docker" | "gvisor"): System => ({
  ...onEngine,
  title: `Dormouse with the ${driver} driver`,
  row: `${driver} driver`,
  startComputers: (folder, env) => startComputers(driver, folder, env),
});

export const SYSTEMS: Record<string, System> = {
  dormouse: { ...dormouse, startComputers: (folder, env) => startComputers("bubblewrap", folder, env) },
  restate,
  docker: { ...onEngine, title: "Docker", startComputers: startDocker },
  "docker-driver": withDriver("docker"),
  "gvisor-driver": withDriver("gvisor"),
};
