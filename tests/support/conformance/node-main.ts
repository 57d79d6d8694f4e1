/** A node with one sandbox. Descriptor 3 is the channel, and the sandbox's methods are called by messages. */

import { Socket } from "node:net";
import { openDriver } from "../../../libs/sandbox/drivers.ts";

/** The test may have hung up. */
const send = (message) => process.send(message, () => {});

async function serve({ name, settings, spec }) {
  const driver = await openDriver(name, settings, { warn() {} });
  const sandbox = await driver.start(spec);
  const channel = new Socket({ fd: 3, allowHalfOpen: true }).on("error", () => {});
  channel.pipe(sandbox.channel).pipe(channel);
  sandbox.channel.on("close", () => channel.end());
  process.on("message", async (method) => send({ result: await sandbox[method]() }));
  send({ id: sandbox.id, pid: sandbox.pid });
  send({ exit: await sandbox.exited });
}

process.on("disconnect", () => process.exit());
serve(JSON.parse(process.argv[2])).catch((error) => send({ failure: error.message }));
