/** The supervisor of a code sandbox. */

import { openChannel } from "../sandbox/channel.ts";
import { Census } from "./census.ts";
import { startProxy } from "./proxy.ts";
import { Supervisor } from "./supervisor.ts";
import { warmUp } from "./warm-up.ts";

async function main(): Promise<void> {
  // A model that ends its own Node programs by name must not end this one.
  process.title = "supervisor";
  // SIGUSR1 would open Node's debugger.
  for (const signal of ["SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"]) process.on(signal, () => {});

  const channel = openChannel();
  const census = new Census();
  const supervisor = new Supervisor(census, channel);
  Object.assign(supervisor.environment, await startProxy(() => supervisor.connect()));
  await warmUp(census);
  supervisor.listen();
  channel.on("error", () => process.exit(1)).on("end", () => process.exit());
}

void main();
