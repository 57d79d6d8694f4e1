import { until } from "./fleet.ts";

/** Waits until a fleet's only node reports these counts, and gives all of them. */
export const untilCounts = (world, wanted) =>
  until(
    async () => {
      const { services = [] } = (await world.request("GET", "/v1/fleet")).body;
      const counts = services.find(({ service }) => service === "pool-manager")?.counts ?? {};
      return Object.entries(wanted).every(([name, count]) => counts[name] === count) && counts;
    },
    `the counts ${JSON.stringify(wanted)}`,
  );

/** A turn that names its agent sandbox, by a mark that it leaves in /tmp. */
export const markSandbox = (ctx) =>
  ctx.step("mark", () => {
    const fs = require("node:fs");
    if (!fs.existsSync("/tmp/mark")) fs.writeFileSync("/tmp/mark", crypto.randomUUID());
    return fs.readFileSync("/tmp/mark", "utf8");
  });

export function isRunning(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}
