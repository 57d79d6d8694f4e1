import { fstatSync } from "node:fs";
import { Socket } from "node:net";
import { Duplex } from "node:stream";

const CHANNEL_DESCRIPTOR = 3;
/** A container's channel is two pipes. This is the one that leads out. */
const OUTGOING_DESCRIPTOR = 4;

/** Inside a sandbox: its end of the channel to its node. It closes when the node's end does. */
export function openChannel(): Duplex {
  if (fstatSync(CHANNEL_DESCRIPTOR).isSocket()) return new Socket({ fd: CHANNEL_DESCRIPTOR });
  const channel = Duplex.from({
    readable: new Socket({ fd: CHANNEL_DESCRIPTOR, writable: false }),
    writable: new Socket({ fd: OUTGOING_DESCRIPTOR, readable: false }),
  });
  channel.allowHalfOpen = false;
  return channel;
}
