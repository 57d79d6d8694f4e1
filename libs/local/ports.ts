import { randomInt } from "node:crypto";
import { createServer } from "node:net";
import { DormouseError } from "../protocol/errors.ts";

// Below the ports that Linux (32768 up) and macOS (49152 up) give to outgoing connections. One of those could
// take a server's port while it restarts.
const FIRST_PORT = 20_000;
const PORT_COUNT = 12_000;
const TRIES = 200;

// Counting up from a random place, one process does not offer a port again before its taker has bound it.
let cursor = randomInt(PORT_COUNT);

const isFree = (port: number): Promise<boolean> =>
  new Promise((resolve) => {
    const server = createServer((socket) => socket.destroy());
    server.once("error", () => resolve(false));
    server.listen(port, "127.0.0.1", () => server.close(() => resolve(true)));
  });

/** A loopback port that is free now. Another process may still take it first. */
export async function freePort(): Promise<number> {
  for (let tries = 0; tries < TRIES; tries++) {
    cursor = (cursor + 1) % PORT_COUNT;
    const port = FIRST_PORT + cursor;
    if (await isFree(port)) return port;
  }
  throw new DormouseError(
    "unavailable",
    `Could not listen on 127.0.0.1 on any of ${TRIES} ports from ${FIRST_PORT} up`,
  );
}
