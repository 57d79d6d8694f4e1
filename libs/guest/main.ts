/** The program that runs inside an agent sandbox. */

import { FrameReader, FrameWriter } from "../protocol/frames.ts";
import type { FromGuest, ToGuest } from "../protocol/guest.ts";
import { openChannel } from "../sandbox/channel.ts";
import { installEnvironment } from "./environment.ts";
import { real } from "./real.ts";
import { Runtime } from "./runtime.ts";

const TRUSTED = { messageBytes: 2 ** 31, attachmentBytes: Number.POSITIVE_INFINITY };

const channel = openChannel();
const writer = new FrameWriter<FromGuest>(channel);
const reader = new FrameReader(TRUSTED);
const runtime = new Runtime((message) => writer.send(message));

installEnvironment();
channel.on("data", (chunk) => {
  try {
    reader.read(chunk, (message) => runtime.handle(message as ToGuest));
  } catch {
    // Out of step with the node. Dying makes it replay the turns elsewhere.
    real.exit(1);
  }
});
channel.on("close", () => real.exit(0));
