import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { MAX_CONNECTIONS } from "../protocol/code-guest.ts";
import type { Lane } from "../protocol/lanes.ts";

const OWN_LOOPBACK = "localhost,127.0.0.1,::1";
const REASON = `a code sandbox has at most ${MAX_CONNECTIONS} connections to its proxy at once\n`;
const REFUSAL = `HTTP/1.1 503 Too Many Connections\r\nconnection: close\r\ncontent-length: ${REASON.length}\r\n\r\n${REASON}`;

/** Carries each connection to a loopback port down a lane of its own. Gives the variables that point programs there. */
export async function startProxy(openLane: () => Lane): Promise<Record<string, string>> {
  let open = 0;
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => {
    if (open >= MAX_CONNECTIONS) {
      socket.on("error", () => {}).end(REFUSAL);
      socket.resume();
      return;
    }
    open++;
    const lane = openLane();
    socket.on("error", () => lane.destroy());
    lane.once("close", () => {
      open--;
      socket.resume().destroySoon();
    });
    socket.pipe(lane).pipe(socket);
  });
  server.maxConnections = 2 * MAX_CONNECTIONS;
  await once(server.listen(0, "127.0.0.1"), "listening");
  server.on("error", () => {});
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const variables = Object.entries({ http_proxy: url, https_proxy: url, no_proxy: OWN_LOOPBACK });
  return Object.fromEntries(
    variables.flatMap(([name, value]) => [
      [name, value],
      [name.toUpperCase(), value],
    ]),
  );
}
