/** The supervisor of a code sandbox. */

import type { FromCodeGuest, ToCodeGuest } from "../protocol/code-guest.ts";
import { FrameReader, FrameWriter } from "../protocol/frames.ts";
import { openChannel } from "../sandbox/channel.ts";
import { Census } from "./census.ts";
import { startProxy } from "./proxy.ts";
import { Supervisor } from "./supervisor.ts";
import { warmUp } from "./warm-up.ts";

const ANY_SIZE = Number.POSITIVE_INFINITY;

async function main(): Promise<void> {
  // A model that ends its own Node programs by name must not end this one.
  process.title = "supervisor";
  // SIGUSR1 would open Node's debugger.
  for (const signal of ["SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"]) process.on(signal, () => {});

  const channel = openChannel();
  const writer = new FrameWriter<FromCodeGuest>(channel);
  const reader = new FrameReader({ messageBytes: ANY_SIZE, attachmentBytes: ANY_SIZE });
  const census = new Census();
  const supervisor = new Supervisor(census, (message) => writer.send(message));
  Object.assign(supervisor.environment, await startProxy(() => supervisor.connect()));
  await warmUp(census);
  channel.on("data", (chunk: Buffer) => reader.read(chunk, (message) => supervisor.receive(message as ToCodeGuest)));
  channel.on("error", () => process.exit(1)).on("end", () => process.exit());
}

void main();
