import type { LookupAddress } from "node:dns";
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import type { Duplex, Transform } from "node:stream";
import { finished, pipeline } from "node:stream/promises";
import { CONNECT_OPTIONS } from "../http/connect.ts";
import { portOf, socketHostOf } from "./hosts.ts";
import { lookupWith } from "./lookup.ts";
import { rawFailure } from "./proxy-failure.ts";

/** Connects to these addresses only. */
export async function openTunnel(origin: URL, addresses: LookupAddress[], signal: AbortSignal): Promise<Socket> {
  const socket = connect({
    ...CONNECT_OPTIONS,
    host: socketHostOf(origin),
    port: portOf(origin),
    lookup: lookupWith(async () => addresses),
    allowHalfOpen: true,
    noDelay: true,
    signal,
  });
  socket.on("timeout", () => socket.destroy(new Error("connect ETIMEDOUT"))).on("error", () => socket.destroy());
  await once(socket, "connect");
  return socket.setTimeout(0);
}

/** Carries bytes until both directions have ended, or either breaks. */
export async function relay(client: Duplex, upstream: Socket, checks: Transform[]): Promise<void> {
  client.write("HTTP/1.1 200 Connection established\r\n\r\n");
  await Promise.all([pipeline([client, ...checks, upstream]), pipeline(upstream, client)]);
}

/** Waits for the client to hang up, since a reset could overtake the answer. */
export const failTunnel = (client: Duplex, error: unknown): Promise<void> =>
  finished(client.end(rawFailure(error)).resume());
