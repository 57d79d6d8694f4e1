import { Socket } from "node:net";
import type { Duplex } from "node:stream";

const CHANNEL_DESCRIPTOR = 3;

/** Inside a sandbox: its end of the channel to its node. */
export const openChannel = (): Duplex => new Socket({ fd: CHANNEL_DESCRIPTOR });
